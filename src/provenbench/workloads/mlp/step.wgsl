// The training step in three dispatches. In mixed precision (FORM 1 is FP16, 2 is BF16) each factor
// of a product is rounded to 16 bits. The sums, the weights and the optimiser stay in FP32.
@group(0) @binding(0) var<storage, read> images: array<u32>;
@group(0) @binding(1) var<storage, read> labels: array<u32>;
@group(0) @binding(2) var<storage, read> order: array<u32>;
@group(0) @binding(3) var<storage, read> corrections: array<vec2f>;
// The step's number is kept twice, so that no dispatch writes the copy that it reads.
@group(0) @binding(4) var<storage, read_write> counters: array<u32>;
@group(0) @binding(5) var<storage, read_write> weights: array<f32>;
@group(0) @binding(6) var<storage, read_write> means: array<f32>;
@group(0) @binding(7) var<storage, read_write> squares: array<f32>;
@group(0) @binding(8) var<storage, read_write> partial: array<vec4f>;
@group(0) @binding(9) var<storage, read_write> hidden: array<f32>;
@group(0) @binding(10) var<storage, read_write> d_hidden: array<vec4f>;
@group(0) @binding(11) var<storage, read_write> d_logits: array<f32>;  // then the sample's loss
@group(0) @binding(12) var<storage, read_write> losses: array<f32>;

const QUADS = HIDDEN / 4u;
const WORDS = PIXELS / 4u;

// Rounds on the bits, since NVIDIA's compiler drops a conversion to FP16 and back.
fn narrow(x: vec4f) -> vec4f {
  if (FORM == 0u) { return x; }
  let dropped = select(16u, 13u, FORM == 1u);
  let bits = bitcast<vec4u>(x);
  let even = bits + ((1u << (dropped - 1u)) - 1u) + ((bits >> vec4u(dropped)) & vec4u(1u));
  let normal = bitcast<vec4f>((even >> vec4u(dropped)) << vec4u(dropped));
  return select(normal, round(x * 0x1p24f) * 0x1p-24f, (abs(x) < vec4f(0x1p-14f)) & vec4(FORM == 1u));
}

fn narrow1(x: f32) -> f32 { return narrow(vec4f(x)).x; }

fn pixels(word: u32) -> vec4f { return vec4f((vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u)); }

fn four(at: u32) -> vec4f { return vec4f(weights[at], weights[at + 1u], weights[at + 2u], weights[at + 3u]); }

// An item sums four samples by four units, over one slice of the pixels.
@compute @workgroup_size(ITEMS)
fn forward(@builtin(global_invocation_id) id: vec3u) {
  let quad = id.x % QUADS;
  let first = id.x / QUADS % (BATCH / 4u) * 4u;
  let slice = id.x / (QUADS * BATCH / 4u);
  let at = counters[0] * BATCH + first;
  let rows = vec4u(order[at], order[at + 1u], order[at + 2u], order[at + 3u]) * WORDS;
  var sums = mat4x4f();
  for (var iteration = 0u; iteration < WORDS / SLICES; iteration++) {
    let word = slice * (WORDS / SLICES) + iteration;
    let w = word * 4u * HIDDEN + quad * 4u;
    sums += mat4x4f(narrow(four(w)), narrow(four(w + HIDDEN)), narrow(four(w + 2u * HIDDEN)), narrow(four(w + 3u * HIDDEN)))
      * mat4x4f(pixels(images[rows.x + word]), pixels(images[rows.y + word]), pixels(images[rows.z + word]), pixels(images[rows.w + word]));
  }
  for (var i = 0u; i < 4u; i++) { partial[(slice * BATCH + first + i) * QUADS + quad] = sums[i]; }
}

var<workgroup> values: array<vec4f, QUADS>;
var<workgroup> logits: array<f32, CLASSES>;

fn column(quad: u32, c: u32) -> vec4f {
  let at = W2 + quad * 4u * CLASSES + c;
  return narrow(vec4f(weights[at], weights[at + CLASSES], weights[at + 2u * CLASSES], weights[at + 3u * CLASSES]));
}

// A work-group takes one sample through the second layer and back.
@compute @workgroup_size(ITEMS)
fn head(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) item: u32) {
  let sample = group.x;
  let label = labels[order[counters[0] * BATCH + sample]];
  if (item < QUADS) {
    var sum = vec4f();
    for (var slice = 0u; slice < SLICES; slice++) { sum += partial[(slice * BATCH + sample) * QUADS + item]; }
    let value = narrow(max(sum / 255.0 + four(B1 + item * 4u), vec4f()));
    values[item] = value;
    for (var i = 0u; i < 4u; i++) { hidden[sample * HIDDEN + item * 4u + i] = value[i]; }
  }
  workgroupBarrier();
  if (item < CLASSES) {
    var sum = weights[B2 + item];
    for (var quad = 0u; quad < QUADS; quad++) { sum += dot(values[quad], column(quad, item)); }
    logits[item] = sum;
  }
  workgroupBarrier();
  if (item >= QUADS) { return; }
  var max_logit = logits[0];
  for (var c = 1u; c < CLASSES; c++) { max_logit = max(max_logit, logits[c]); }
  var total = 0.0;
  for (var c = 0u; c < CLASSES; c++) { total += exp(logits[c] - max_logit); }
  var d_activation = vec4f();
  for (var c = 0u; c < CLASSES; c++) {
    let gradient = narrow1(exp(logits[c] - max_logit) / total - f32(c == label));
    d_activation += gradient * column(item, c);
    if (item == c) { d_logits[sample * (CLASSES + 1u) + c] = gradient; }
  }
  d_hidden[sample * QUADS + item] = select(vec4f(), narrow(d_activation), values[item] > vec4f());
  if (item == 0u) {
    d_logits[sample * (CLASSES + 1u) + CLASSES] = log(total) + max_logit - logits[label];
    if (sample == 0u) { counters[1] = counters[0]; }
  }
}

fn adamw(at: u32, sum: f32, correction: vec2f) {
  let gradient = sum / f32(BATCH);
  let mean = BETA1 * means[at] + GAIN1 * gradient;
  let square = BETA2 * squares[at] + GAIN2 * gradient * gradient;
  weights[at] = DECAY_FACTOR * weights[at] - correction.x * mean / (sqrt(square) * correction.y + EPSILON);
  means[at] = mean;
  squares[at] = square;
}

// An item updates four pixels by four units of the first layer, or one other parameter.
@compute @workgroup_size(ITEMS)
fn update(@builtin(global_invocation_id) id: vec3u) {
  let step = counters[1];
  let correction = corrections[step];
  if (id.x < WORDS * QUADS) {
    let quad = id.x % QUADS;
    let word = id.x / QUADS;
    var sums = mat4x4f();
    for (var b = 0u; b < BATCH; b++) {
      let x = pixels(images[order[step * BATCH + b] * WORDS + word]);
      let gradient = d_hidden[b * QUADS + quad];
      sums += mat4x4f(gradient * x.x, gradient * x.y, gradient * x.z, gradient * x.w);
    }
    for (var p = 0u; p < 4u; p++) {
      for (var i = 0u; i < 4u; i++) { adamw((word * 4u + p) * HIDDEN + quad * 4u + i, sums[p][i] / 255.0, correction); }
    }
    return;
  }
  let at = B1 + id.x - WORDS * QUADS;
  if (at > PARAMETERS) { return; }
  var sum = 0.0;
  for (var b = 0u; b < BATCH; b++) {
    if (at < W2) {
      sum += d_hidden[b * QUADS + (at - B1) / 4u][(at - B1) % 4u];
    } else if (at < B2) {
      sum += hidden[b * HIDDEN + (at - W2) / CLASSES] * d_logits[b * (CLASSES + 1u) + (at - W2) % CLASSES];
    } else {
      sum += d_logits[b * (CLASSES + 1u) + at - B2];
    }
  }
  if (at < PARAMETERS) {
    adamw(at, sum, correction);
  } else {
    losses[step] = sum / f32(BATCH);
    counters[0] = step + 1u;
  }
}
