// The training step for GPUs. A group of 256 items owns one hidden unit. Latency dominates, so each
// phase issues all of its loads at once: an item takes 16 pixels of every fifth sample.
#include "step.h"

#define ITEMS 256
#define COLUMNS (PIXELS / 16)
#define SHARES 5
#define ROWS ((BATCH + SHARES - 1) / SHARES)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; i++)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

// A byte placed in the mantissa of 2²³ reads as 2²³ + byte, which is faster than a conversion.
static float pixel(uint4 words, int index) {
  uint word = index < 4 ? words.x : index < 8 ? words.y : index < 12 ? words.z : words.w;
  return as_float((word >> 8 * (index % 4) & 255) | 0x4B000000u) - 8388608.0f;
}

static void fetch(uint4 *rows, global const uchar *images, global const int *samples, int item) {
  EACH(r, ROWS) {
    int b = min(r * SHARES + item / COLUMNS, BATCH - 1);
    rows[r] = ((global const uint4 *)images)[samples[b] * COLUMNS + item % COLUMNS];
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void train(ARGUMENTS) {
  local float w2[SECOND_LAYER], d_logits[CLASSES][BATCH + 1], d_hidden[SHARES * ROWS];
  local float activation[BATCH], sample_loss[BATCH], weights[COLUMNS * 17], bias;
  local float partial[SHARES * COLUMNS * 17];

  int u = get_group_id(0), item = get_local_id(0), next = launches[u], step = max(next - 1, 0);
  int column = item % COLUMNS, share = item / COLUMNS, sample = item % BATCH, quarter = item / BATCH;
  bool learning = next > 0;
  float2 correction = corrections[step];
  global float *next_w2 = published + next % 2 * SECOND_LAYER;

  float values[HIDDEN / 4];
  EACH(i, HIDDEN / 4) values[i] = hidden[(step % 2 * HIDDEN + quarter * HIDDEN / 4 + i) * BATCH + sample];
  EACH(i, 6) if (i * ITEMS + item < SECOND_LAYER) w2[i * ITEMS + item] = published[step % 2 * SECOND_LAYER + i * ITEMS + item];
  if (item < BATCH) activation[item] = hidden[(step % 2 * HIDDEN + u) * BATCH + item];
  int label = labels[order[step * BATCH + sample]];
  uint4 rows[ROWS], next_rows[ROWS];
  fetch(rows, images, order + step * BATCH, item);
  fetch(next_rows, images, order + next * BATCH, item);
  float weight[4], mean[4], square[4];
  EACH(i, 4) {
    global float *at = state + u * PIXELS + min(i * ITEMS + item, PIXELS - 1);
    weight[i] = at[0], mean[i] = at[PARAMETERS], square[i] = at[2 * PARAMETERS];
  }
  SYNC;

  float logits[CLASSES] = {0};
  EACH(i, HIDDEN / 4) EACH(c, CLASSES) logits[c] += values[i] * w2[(quarter * HIDDEN / 4 + i) * CLASSES + c];
  EACH(c, CLASSES) partial[c * ITEMS + item] = logits[c];
  SYNC;
  if (item < BATCH) {
    EACH(c, CLASSES) {
      logits[c] += w2[HIDDEN * CLASSES + c];
      EACH(q, 3) logits[c] += partial[c * ITEMS + (q + 1) * BATCH + item];
    }
    sample_loss[item] = softmax(logits, label);
    float sum = 0;
    EACH(c, CLASSES) sum += (d_logits[c][item] = logits[c]) * w2[u * CLASSES + c];
    d_hidden[item] = activation[item] > 0 ? narrow(sum) : 0;
  } else if (item < SHARES * ROWS) {
    d_hidden[item] = 0;
  }
  SYNC;

  if (share < SHARES) {
    float sums[16] = {0};
    EACH(r, ROWS) EACH(p, 16) sums[p] += d_hidden[r * SHARES + share] * pixel(rows[r], p);
    EACH(p, 16) partial[item * 17 + p] = sums[p];
  }
  SYNC;
  EACH(i, 4) {
    int p = i * ITEMS + item, place = p + p / 16;
    if (p < PIXELS) {
      float sum = 0;
      EACH(s, SHARES) sum += partial[s * COLUMNS * 17 + place];
      if (learning) {
        global float *at = state + u * PIXELS + p;
        at[0] = weight[i] = adamw(weight[i], mean + i, square + i, sum * (1.0f / (255 * BATCH)), correction);
        at[PARAMETERS] = mean[i], at[2 * PARAMETERS] = square[i];
      }
      weights[place] = narrow(weight[i]);
    }
  }
  // The last items update the other parameters: this unit's weights in the second layer, then its
  // bias. In the first group they also update the second layer's biases, and store the loss.
  int task = item - (ITEMS - 32);
  if (task >= 0 && task < (u ? CLASSES + 1 : 2 * CLASSES + 2)) {
    int c = task % (CLASSES + 1);
    local float *terms = c < CLASSES ? d_logits[c] : task == CLASSES ? d_hidden : sample_loss;
    float sum = 0;
    EACH(b, BATCH) sum += terms[b] * (task < CLASSES ? activation[b] : 1);
    int at = task < CLASSES ? W2 + u * CLASSES + c : task == CLASSES ? B1 + u : B2 + c;
    if (at == PARAMETERS) {
      if (learning) losses[step] = sum / BATCH;
    } else {
      float new_value = updated(state, at, sum, correction, learning);
      if (task == CLASSES) bias = new_value;
      else next_w2[at - W2] = task < CLASSES ? narrow(new_value) : new_value;
    }
  }
  SYNC;

  if (share < SHARES) {
    float column_weights[16];
    EACH(p, 16) column_weights[p] = weights[column * 17 + p];
    EACH(r, ROWS) {
      float sum = 0;
      EACH(p, 16) sum += column_weights[p] * pixel(next_rows[r], p);
      partial[(r * SHARES + share) * COLUMNS + column] = sum;
    }
  }
  SYNC;
  if (item < BATCH) {
    float sum = 0;
    EACH(i, COLUMNS) sum += partial[item * COLUMNS + i];
    hidden[(next % 2 * HIDDEN + u) * BATCH + item] = narrow(fmax(sum * (1.0f / 255) + bias, 0));
  }
  if (item == 0) launches[u] = next + 1;
}
