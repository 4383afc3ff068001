// The checksum of checks.cl, as two sums of 32 bits.
@group(0) @binding(0) var<storage> words: array<u32>;
@group(0) @binding(1) var<storage> stamp: u32;
@group(0) @binding(2) var<storage, read_write> found: array<vec4u>;
var<workgroup> scratch: array<vec2u, GROUP>;

// MurmurHash3's finaliser, which is a bijection.
fn mixed(given: vec2u) -> vec2u {
  var z = (given ^ (given >> vec2u(16))) * 0x85EBCA6Bu;
  z = (z ^ (z >> vec2u(13))) * 0xC2B2AE35u;
  return z ^ (z >> vec2u(16));
}

@compute @workgroup_size(GROUP)
fn checksum(@builtin(local_invocation_index) item: u32, @builtin(workgroup_id) group: vec3u,
            @builtin(num_workgroups) groups: vec3u) {
  var sum = vec2u(0);
  for (var i = group.x * GROUP + item; i < arrayLength(&words); i += groups.x * GROUP) {
    sum += mixed(i * vec2u(0x9E3779B9u, 0x7F4A7C15u) + words[i]);
  }
  for (var step = u32(GROUP) / 2; step > 0; step /= 2) {
    scratch[item] = sum;
    workgroupBarrier();
    if item < step { sum += scratch[item + step]; }
    workgroupBarrier();
  }
  if item == 0 { found[group.x] = vec4u(sum, stamp, 0); }
}
