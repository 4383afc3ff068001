# provenbench run --configfile config/full.yaml
#
# Every problem of every harness: allow two hours on two cores, nearly all of it the RNNs.
# Training the largest takes 16 GiB of memory.
targets:
  onednn-3.13: {environment: onednn-3}
  onednn-3.11: {environment: onednn-3.11}

workloads:
  onednn:
    uses: onednn
    axes:
      harness: [ip-1d, ip-3d, conv, deconv-1d, deconv-3d, matmul, rnn-training, rnn-inference]
      precision: [fp32, u8s8f32, bf16]

protocol: {processes: 6, timeout: 1800}
