// Token and position embeddings. Where there are ids, a warp takes one token.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#endif

constexpr int TILE = 256;
constexpr int ROWS_IN_FLIGHT = 4;

template <class E> INLINE void accumulate(float (&sums)[PACK], const Raw<E, PACK>& values) {
#pragma unroll
  for (int i = 0; i < PACK; i++) sums[i] += values[i];
}

KERNEL void embedding_forward(const int* ids, const T* __restrict__ table, const T* __restrict__ positions,
                              T* __restrict__ output, int tokens, int table_rows, int length, int width) {
  int token = thread_index() / 32;
  if (token >= tokens) return;
  long long id = ids[token], position = token % length;
  if (id < 0 || id >= table_rows) __trap();
#pragma unroll 4
  for (int column = threadIdx.x % 32 * PACK; column < width; column += 32 * PACK) {
    float sums[PACK];
    Raw<T, PACK> more = {};
    load(sums, table + id * width + column);
    if (positions) more.fetch(positions + position * width + column);
    accumulate(sums, more);
    store(output + (long long)token * width + column, sums);
  }
}

// Every lane names a row. This adds, in order, the rows that the lanes in `chosen` name.
template <class E> INLINE void add_rows(float (&sums)[PACK], const E* column, int width, int row, unsigned chosen) {
  while (chosen) {
    Raw<E, PACK> values[ROWS_IN_FLIGHT] = {};
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      long long named = __shfl_sync(~0u, row, chosen ? __ffs(chosen) - 1 : 0);
      if (chosen) values[k].fetch(column + named * width);
      chosen &= chosen - 1;
    }
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) accumulate(sums, values[k]);
  }
}

// The first token of an id in a tile is its leader there. It sums the id's rows of the tile into its own row of
// `partial`, and enters itself in `leaders`, which has a place for each id and tile.
KERNEL void sum_within_tiles(const int* ids, const T* gradient, float* partial, int* leaders,
                             int tokens, int table_rows, int width) {
  int token = thread_index() / 32, lane = threadIdx.x % 32;
  if (token >= tokens) return;
  int id = ids[token], start = token / TILE * TILE + lane;
  if (id < 0 || id >= table_rows) __trap();
  int others[TILE / 32];
  bool follows = false;
#pragma unroll
  for (int k = 0; k < TILE / 32; k++) {
    others[k] = start + 32 * k < tokens ? ids[start + 32 * k] : -1;
    follows |= others[k] == id && start + 32 * k < token;
  }
  if (__ballot_sync(~0u, follows)) return;

  // Lanes beyond the width still take part in the votes, so they sum the first columns and drop the result.
  int column = (blockIdx.y * 32 + lane) * PACK;
  float sums[PACK] = {};
#pragma unroll
  for (int k = 0; k < TILE / 32; k++) {
    add_rows(sums, gradient + (column < width ? column : 0), width, start + 32 * k, __ballot_sync(~0u, others[k] == id));
  }
  if (column < width) store(partial + (long long)token * width + column, sums);
  if (column == 0) leaders[(long long)id * ((tokens + TILE - 1) / TILE) + token / TILE] = token;
}

// An id's first leader sums the rows of all its leaders. `leaders` is never cleared: an entry counts only if it
// names a token of the right tile and id, and where there is such a token, the entry has just been written.
KERNEL void sum_across_tiles(const int* ids, const float* partial, const int* leaders, T* table_gradient,
                             int tokens, int width, int padding_id) {
  int token = thread_index() / 32, lane = threadIdx.x % 32;
  if (token >= tokens) return;
  int id = ids[token], tiles = (tokens + TILE - 1) / TILE, column = (blockIdx.y * 32 + lane) * PACK;
  if (id == padding_id) return;
  float sums[PACK] = {};
  for (int first_tile = 0; first_tile < tiles; first_tile += 32) {
    int tile = first_tile + lane;
    int leader = tile < tiles ? leaders[(long long)id * tiles + tile] : -1;
    bool counts = leader >= 0 && leader < tokens && leader / TILE == tile && ids[leader] == id;
    if (__ballot_sync(~0u, counts && leader < token)) return;
    add_rows(sums, partial + (column < width ? column : 0), width, leader, __ballot_sync(~0u, counts));
  }
  if (column >= width) return;
  T* to = table_gradient + (long long)id * width + column;
  Raw<T, PACK> earlier;
  earlier.fetch(to);
  accumulate(sums, earlier);
  store(to, sums);
}

KERNEL void position_backward(const T* gradient, T* table_gradient, long long sequence_elements,
                              long long table_elements, int sequences, int add) {
  long long at = thread_index() * PACK;
  if (at >= table_elements) return;
  float sums[PACK] = {};
  if (add) load(sums, table_gradient + at);
  if (at < sequence_elements) {
#pragma unroll 4
    for (int sequence = 0; sequence < sequences; sequence++) {
      Raw<T, PACK> values;
      values.fetch(gradient + sequence * sequence_elements + at);
      accumulate(sums, values);
    }
  }
  store(table_gradient + at, sums);
}
