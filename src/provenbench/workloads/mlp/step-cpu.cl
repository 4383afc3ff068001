// The training step for CPUs. One item owns 16 hidden units, as the lanes of a vector. The pixels
// are processed in chunks, whose weights stay in L1 from their update to the next forward pass.
#include "step.h"
DEFINE_FOR(16)

#define UNITS 16
#define CHUNK 112
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; i++)

static void widen(float *x, global const uchar *images, global const int *samples, int first) {
  for (int b = 0; b < BATCH; b++)
    EACH(p, CHUNK / 16)
      vstore16(convert_float16(vload16(p, images + samples[b] * PIXELS + first)), p, x + b * CHUNK);
}

kernel void train(ARGUMENTS) {
  int group = get_group_id(0), next = launches[group]++, step = max(next - 1, 0);
  bool learning = next > 0;
  float2 correction = corrections[step];
  global const float *values = hidden + step % 2 * HIDDEN * BATCH;
  global const float *w2 = published + step % 2 * SECOND_LAYER;
  global float *next_w2 = published + next % 2 * SECOND_LAYER;

  float d_logits[CLASSES][BATCH], loss = 0;
  for (int b = 0; b < BATCH; b += 8) {
    float8 sums[CLASSES];
    EACH(c, CLASSES) sums[c] = w2[HIDDEN * CLASSES + c];
    for (int u = 0; u < HIDDEN; u++) {
      float8 value = vload8(0, values + u * BATCH + b);
      EACH(c, CLASSES) sums[c] += value * w2[u * CLASSES + c];
    }
    EACH(c, CLASSES) vstore8(sums[c], 0, &d_logits[c][b]);
  }
  for (int b = 0; b < BATCH; b++) {
    float logits[CLASSES];
    EACH(c, CLASSES) logits[c] = d_logits[c][b];
    loss += softmax(logits, labels[order[step * BATCH + b]]);
    EACH(c, CLASSES) d_logits[c][b] = logits[c];
  }
  if (group == 0) {
    if (learning) losses[step] = loss / BATCH;
    for (int c = 0; c < CLASSES; c++) {
      float sum = 0;
      for (int b = 0; b < BATCH; b++) sum += d_logits[c][b];
      next_w2[HIDDEN * CLASSES + c] = updated(state, B2 + c, sum, correction, learning);
    }
  }

  float d_hidden[BATCH][UNITS], bias[UNITS];
  for (int lane = 0; lane < UNITS; lane++) {
    int u = group * UNITS + lane;
    float d_w2[CLASSES] = {0}, d_bias = 0;
    for (int b = 0; b < BATCH; b++) {
      float sum = 0, value = values[u * BATCH + b];
      EACH(c, CLASSES) sum += d_logits[c][b] * w2[u * CLASSES + c], d_w2[c] += d_logits[c][b] * value;
      d_bias += d_hidden[b][lane] = value > 0 ? narrow(sum) : 0;
    }
    for (int c = 0; c < CLASSES; c++)
      next_w2[u * CLASSES + c] = narrow(updated(state, W2 + u * CLASSES + c, d_w2[c], correction, learning));
    bias[lane] = updated(state, B1 + u, d_bias, correction, learning);
  }

  float x[BATCH * CHUNK];
  float16 weights[CHUNK], forward[BATCH];
  for (int b = 0; b < BATCH; b++) forward[b] = 0;
  for (int first = 0; first < PIXELS; first += CHUNK) {
    widen(x, images, order + step * BATCH, first);
    for (int p = 0; p < CHUNK; p += 4) {
      float16 sums[4] = {0};
      for (int b = 0; b < BATCH; b++) {
        float16 gradient = vload16(0, d_hidden[b]);
        EACH(i, 4) sums[i] += gradient * x[b * CHUNK + p + i];
      }
      EACH(i, 4) {
        global float *at = state + (group * PIXELS + first + p + i) * UNITS;
        float16 weight = vload16(0, at);
        if (learning) {
          float16 mean = vload16(0, at + PARAMETERS), square = vload16(0, at + 2 * PARAMETERS);
          weight = adamw16(weight, &mean, &square, sums[i] * (1.0f / (255 * BATCH)), correction);
          vstore16(weight, 0, at), vstore16(mean, 0, at + PARAMETERS), vstore16(square, 0, at + 2 * PARAMETERS);
        }
        weights[p + i] = narrow16(weight);
      }
    }
    widen(x, images, order + next * BATCH, first);
    for (int b = 0; b < BATCH; b += 4) {
      float16 sums[4];
      EACH(i, 4) sums[i] = forward[b + i];
      for (int p = 0; p < CHUNK; p++) EACH(i, 4) sums[i] += weights[p] * x[(b + i) * CHUNK + p];
      EACH(i, 4) forward[b + i] = sums[i];
    }
  }
  for (int b = 0; b < BATCH; b++) {
    float value[UNITS];
    vstore16(narrow16(fmax(forward[b] * (1.0f / 255) + vload16(0, bias), 0)), 0, value);
    EACH(lane, UNITS) hidden[(next % 2 * HIDDEN + group * UNITS + lane) * BATCH + b] = value[lane];
  }
}
