// The inner loops of a convolution, as one instruction set provides them.
#pragma once

#include "conv/transforms.h"
#include "plan/scratch.h"
#include "region/primitives.h"

namespace poolsmith::conv {

// Channels are taken a slab at a time, and the slab of one cell fills a cache line.
constexpr int kSlab = kCacheLine / sizeof(float);
struct alignas(kCacheLine) Line {
  float channels[kSlab];
};

// For rows of `cells` floats. It is an odd number of lines, or rows would evict each other.
constexpr int64_t pitch_for(int64_t cells) { return round_up(cells, kSlab) | kSlab; }

// One side of a transform, in lines. It mixes lines that are `step` apart, and does so for `count`
// runs of `length` neighbours. Runs start `advance` apart.
struct Lattice {
  Line* data;
  int64_t step, advance;
};
struct Runs {
  int64_t count, length;
};

// The first `channels` channels of one slab of the transformed input.
struct Segment {
  int32_t slab, channels;
};

// Pieces of a tensor that a product fetches for writing, one beside each segment, as far as it
// gets.
constexpr int kClaimedLines = 8;
struct Claim {
  const float *const *begin, *const *end;
};

// At one point: sums[slab][tile] = the sum over channels of cells[tile] times weights[slab].
struct Product {
  Line* sums;
  const Line* cells;    // [slab][tile]
  const Line* weights;  // [panel][channel][slab]. What follows them is fetched meanwhile.
  const Segment *begin, *end;
  int64_t tiles;
  int slabs, panel;  // Of sums. Only the last panel may have fewer slabs than `panel`.
  Claim claim{};
};

struct Kernels {
  // `to` may be `from`. Unless it is null, each line of `peaks` is raised to the magnitudes read.
  using Pass = void (*)(const Lattice& to, const Lattice& from, Runs, Line* peaks);

  int panel;  // The most slabs of sums that fit in registers.
  void (*multiply)(const Product&);
  Pass (*to_points)(int points);
  Pass (*to_results)(int tile, int points);
  // Adds the sum of each line's squares to its total.
  void (*add_energies)(float* totals, const Line* lines, int64_t count);
  const region::Kernels& region;
};

}  // namespace poolsmith::conv
