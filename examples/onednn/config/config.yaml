# The eight harnesses of the Phoronix Test Suite's oneDNN profile, checked, on two versions.
# Afterwards: `provenbench compare onednn-3.11 onednn-3.13`.
#
# This is the quick form: about 5 minutes on two cores.
# For the full form: `provenbench run --configfile config/full.yaml`.
targets:
  onednn-3.13: {environment: onednn-3}
  onednn-3.11: {environment: onednn-3.11}

workloads:
  layers:
    uses: onednn
    axes:
      harness: [ip-1d, deconv-1d, deconv-3d, matmul]
      precision: [fp32, u8s8f32, bf16]
  samples:  # one problem of each of the larger harnesses, so these have no total
    uses: onednn
    cases:
      - {harness: ip-3d, problem: "3d:ip3"}
      - {harness: conv, problem: "ssd_300_voc0712:conv1_1:mb2"}
      - {harness: rnn-training, problem: "GNMT:encoder_bidir_1"}
      - {harness: rnn-inference, problem: "GNMT:encoder_bidir_1"}
    axes:
      precision: [fp32, u8s8f32, bf16]

protocol: {processes: 3, seconds: 0.1}
