// The code that the CPU's and the GPU's kernel share. In mixed precision every factor of a product
// is rounded to 16 bits, and the sums, the weights and the optimiser stay in FP32.
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// Defines `narrow` and `adamw` for a scalar (WIDTH empty) or a vector.
#if defined(PRECISION_BF16)
#define NARROWED(WIDTH, x) \
  JOIN(uint, WIDTH) bits = JOIN(as_uint, WIDTH)(x); \
  return JOIN(as_float, WIDTH)((bits + 0x7FFFu + (bits >> 16 & 1u)) & 0xFFFF0000u);
#elif defined(PRECISION_FP16)
#define NARROWED(WIDTH, x) \
  JOIN(ushort, WIDTH) bits; \
  JOIN(vstore_half, WIDTH)(x, 0, (half *)&bits); \
  return JOIN(vload_half, WIDTH)(0, (half *)&bits);
#else
#define NARROWED(WIDTH, x) return x;
#endif

#define DEFINE_FOR(WIDTH) \
  static JOIN(float, WIDTH) JOIN(narrow, WIDTH)(JOIN(float, WIDTH) x) { NARROWED(WIDTH, x) } \
  static JOIN(float, WIDTH) JOIN(adamw, WIDTH)(JOIN(float, WIDTH) weight, JOIN(float, WIDTH) *mean, \
      JOIN(float, WIDTH) *square, JOIN(float, WIDTH) gradient, float2 correction) { \
    *mean = BETA1 * *mean + GAIN1 * gradient; \
    *square = BETA2 * *square + GAIN2 * gradient * gradient; \
    return DECAY_FACTOR * weight - correction.x * *mean / (sqrt(*square) * correction.y + EPSILON); \
  }

DEFINE_FOR()

// Returns the parameter after its step. The gradient is a sum over the batch.
static float updated(global float *state, int at, float gradient, float2 correction, bool learning) {
  if (!learning) return state[at];
  float mean = state[PARAMETERS + at], square = state[2 * PARAMETERS + at];
  float weight = adamw(state[at], &mean, &square, gradient / BATCH, correction);
  state[at] = weight, state[PARAMETERS + at] = mean, state[2 * PARAMETERS + at] = square;
  return weight;
}

// Turns a sample's logits into their gradients, and returns its loss.
static float softmax(float *logits, int label) {
  float max_logit = logits[0], total = 0, label_logit = 0;
  for (int c = 1; c < CLASSES; c++) max_logit = fmax(max_logit, logits[c]);
  for (int c = 0; c < CLASSES; c++) {
    if (c == label) label_logit = logits[c] - max_logit;
    total += logits[c] = exp(logits[c] - max_logit);
  }
  for (int c = 0; c < CLASSES; c++) logits[c] = narrow(logits[c] / total - (c == label));
  return log(total) - label_logit;
}

#define SECOND_LAYER ((HIDDEN + 1) * CLASSES)
#define ARGUMENTS \
  global const uchar *images, global const int *labels, global const int *order, \
  global const float2 *corrections, global float *state, global float *hidden, \
  global float *published, global float *losses, global int *launches
