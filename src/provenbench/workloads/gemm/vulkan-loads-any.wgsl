// Loads four elements of a row of FP32, FP16 or BF16 (FORM 0, 1, 2), with zeros past the edges.
@group(0) @binding(0) var<storage, read> a: array<u32>;
@group(0) @binding(1) var<storage, read> b: array<u32>;

fn word_of(index: u32) -> u32 { return select(index / 2u, index, FORM == 0u); }

fn widened(word: u32, index: u32) -> f32 {
  if (FORM == 0u) { return bitcast<f32>(word); }
  let half = word >> (16u * (index & 1u));
  return select(bitcast<f32>(half << 16u), unpack2x16float(half).x, FORM == 1u);
}

fn load_a(row: u32, k: u32) -> vec4f {
  var values = vec4f();
  for (var e = 0u; e < 4u; e++) {
    if (row < M && k + e < K) { values[e] = widened(a[word_of(row * K + k + e)], row * K + k + e); }
  }
  return values;
}

fn load_b(row: u32, k: u32) -> vec4f {
  var values = vec4f();
  for (var e = 0u; e < 4u; e++) {
    if (row < N && k + e < K) { values[e] = widened(b[word_of(row * K + k + e)], row * K + k + e); }
  }
  return values;
}
