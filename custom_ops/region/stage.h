// One nest of loops, ready to run.
//
//   for each block:     a few rows or columns that no reduction crosses, which stay in cache
//     for each pass:    up to the next reduction whose result is needed
//       for each tile:  rows x columns that fit in L1
//         for each step: one primitive
#pragma once

#include "plan/tasks.h"
#include "region/loops.h"

namespace poolsmith::region {

enum class Memory { kTensor, kBlock, kTile, kConstants };

// How far a stream moves in one turn of a counter. Here streams are numbered through all passes.
struct Stride {
  int stream;
  int64_t bytes;
};

// A loop, taken in pieces. Counters of blocks come first, then those of the pass's tiles.
struct Counter {
  int loop;
  int64_t piece, count;
  std::vector<Stride> strides = {};
};

// Where a step finds one value, for any block and tile.
struct Stream {
  struct Term {
    int counter;
    int64_t bytes;
  };

  Memory memory;
  int tensor = 0;
  DType type = DType::kFloat;
  int64_t offset = 0;  // In bytes.
  std::vector<Term> terms = {};
  int64_t row_stride = 0, column_stride = 0;
};

struct Step {
  enum Kind { kMove, kMap, kFold } kind;
  int primitive;
  int result;
  std::vector<int> operands;  // Streams of the pass.
  int merge = 0;              // Of a fold.
  int ahead = result;         // What a map prefetches.
  int64_t columns_ahead = 0;  // How far a fold prefetches its operand.
};

// Joins the partial results of a fold, once the pass has been over all tiles.
struct Merge {
  int primitive;
  int64_t offset, size;       // In floats of the block's memory.
  double share;               // Of one cell in a result.
  std::vector<double> cells;  // For each part.
  std::vector<int> counters;  // Those that lead from part to part.
};

struct Pass {
  std::vector<Counter> tiles;
  int64_t tile_count = 1, elements = 1;
  bool runs_backward = false;  // From the last tile to the first.
  std::vector<Stream> streams;
  int first_stream = 0;
  std::vector<Step> steps;
  std::vector<Merge> merges;

  const Counter& rows() const { return tiles.rbegin()[1]; }
  const Counter& columns() const { return tiles.back(); }
};

struct Stage {
  Sizes sizes;  // Of each loop.
  std::vector<Counter> blocks;
  int64_t block_count = 1;
  std::vector<Pass> passes;
  std::vector<float> constants;
  int64_t block_floats = 0, tile_floats = 0;
  int stream_count = 0;
};

Stage schedule(const Nodes& nodes, const Loops& loops);

void add_prefetches(Stage& stage);

void execute(const Stage& stage, const Kernels& kernels, void* const* tensors,
             const Threads& threads);

}  // namespace poolsmith::region
