// Loads four FP32 elements of a row, from a multiple of four, or zeros past the matrix's edges.
@group(0) @binding(0) var<storage, read> a: array<vec4f>;
@group(0) @binding(1) var<storage, read> b: array<vec4f>;

fn load_a(row: u32, k: u32) -> vec4f {
  if (row < M && k < K) { return a[row * (K / 4u) + k / 4u]; }
  return vec4f();
}

fn load_b(row: u32, k: u32) -> vec4f {
  if (row < N && k < K) { return b[row * (K / 4u) + k / 4u]; }
  return vec4f();
}
