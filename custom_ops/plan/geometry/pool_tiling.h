// How the separable pool cuts a plane into pieces whose intermediates stay in cache.
#pragma once

#include "plan/geometry/pool.h"

namespace poolsmith {

// Output columns [first, first + count) and what they read. Lengths are in elements.
struct ColumnTile {
  int64_t first = -1, count = 0;
  int64_t first_input = 0;                // In pixels.
  int64_t lead = 0, data = 0, trail = 0;  // Padding, cells, padding.
  int64_t pitch = 0;                      // Between rows, which share the padding between them.
};

struct PoolTiling {
  // Beyond this stride, windows along a row are taken one by one.
  static constexpr int64_t kMaxSlidingStride = 16;

  PoolTiling(const PoolGeometry& geometry, int64_t element_size, int64_t lanes, bool staged);

  static bool takes_spans(const PoolGeometry& geometry);
  ColumnTile tile(int64_t index) const;
  // Cells read past the last window, for the windows that a stride skips.
  int64_t overrun() const { return g.inner == 1 && !by_spans ? g.width.stride - 1 : 0; }

  const PoolGeometry& g;
  int64_t lanes;
  bool by_spans;   // Windows along a row are taken one by one, and padding is not laid out.
  bool by_pivots;  // Tall windows share their rows.
  int64_t tile_columns, tiles, max_pitch;
  int64_t band_rows, bands;  // Output rows that are folded vertically at once,
  int64_t band_input_rows;   // the most input rows that they read,
  int64_t strip_rows;        // and how many of them are then folded horizontally at once.
};

}  // namespace poolsmith
