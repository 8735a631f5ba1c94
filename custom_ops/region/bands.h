// A program of maps and windows over [batch, channels, spatial...], run a cached band at a time.
//
// A band is a few whole planes, or some rows of one plane. Each value is computed on the rows that
// its readers need, so neighbouring bands repeat the rows that their windows share. The maps
// between two windows run together, a tile at a time.
#pragma once

#include "region/in_place.h"

namespace poolsmith::region {

class Bands {
 public:
  // Throws Error if a value is broadcast along only a part of a plane.
  explicit Bands(Nodes nodes);

  // For each output.
  std::vector<InputSet> overwritable_inputs() const;
  int64_t bytes() const;
  void run(const Kernels& kernels, void* const* tensors, const Threads& threads) const;

 private:
  static constexpr int kNone = -1;

  // A node's plane, as rows along its first spatial axis.
  struct Value {
    int64_t rows = 1, row_cells = 1;
    int64_t batch_stride = 0, channel_stride = 0;  // Of a tensor.
    int last_reader = kNone;
    bool is_local = false;  // To one pass, so that a tile of it is enough.
    int buffer = kNone;     // None for a tensor that is read where it lies.
    int output = kNone;     // A float32 output that it can be computed in.

    int64_t cells() const { return rows * row_cells; }
  };
  class Worker;

  void measure();
  void cut();
  void form_passes();
  void assign_buffers();

  Nodes nodes_;
  std::vector<Value> values_;
  std::vector<std::vector<int>> passes_;  // The nodes of each.
  int64_t batch_ = 1, channels_ = 1, work_ = 0;
  int64_t planes_per_band_ = 1, bands_per_plane_ = 1;
  int band_buffers_ = 0, tile_buffers_ = 0;
};

}  // namespace poolsmith::region
