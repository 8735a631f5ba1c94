// Cuts a reduction into tiles of results, and folds a tile's cells in blocks.
#pragma once

#include "kernels/reduce/passes.h"
#include "plan/scratch.h"
#include "plan/tasks.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {

// Results that lie together in the output: some whole batch items, or some columns of one.
struct Tile {
  int64_t input_offset, output_offset;
  int64_t batch, columns;

  int64_t size() const { return batch * columns; }
};

template <class Acc>
class Reducer {
 public:
  // With `rereads`, a tile's cells are few enough to stay in L2 from one pass to the next.
  Reducer(const Operands& job, const ReduceGeometry& geometry, const Threads& threads, Redo& redo,
          bool rereads = false)
      : job_(job), g_(geometry), threads_(threads), redo_(redo) {
    const int64_t depth = std::max<int64_t>(1, g_.cells_per_output());
    const int64_t cached = std::max<int64_t>(kElementsPerTask / 2 / depth, 4 * L);
    columns_ =
        g_.inner <= kMaxTile && !rereads
            ? g_.inner
            : round_up(even_piece(g_.inner, std::min(kMaxTile, rereads ? cached : kMaxTile)), L);
    columns_ = std::min(columns_, g_.inner);
    // A contiguous kernel folds a vector of results at once.
    // Between slabs it jumps, so it first reads on for a few pages.
    const int64_t items = std::max(kTileBytes / size_of(job.x.type) / (depth * g_.inner),
                                   g_.slabs.size() > 1 && !rereads
                                       ? 4 * kMaxTile / std::max<int64_t>(g_.rows * g_.inner, 1)
                                       : 0);
    const int64_t least = g_.inner == 1 && g_.slabs.size() > 1 ? L : 1;
    batch_ =
        std::clamp(items > L ? items / L * L : items, least, std::max(least, kMaxTile / g_.inner));
    if (columns_ < g_.inner) batch_ = 1;

    column_tiles_ = ceil_div(g_.inner, columns_);
    batch_tiles_ = ceil_div(g_.batch, batch_);
    tiles_ = g_.groups.size() * batch_tiles_ * column_tiles_;
    // Bytes that stay integers are folded so fast that another thread pays only from a megabyte on.
    const int64_t ease = std::is_integral_v<Acc> && is_byte(job.x.type) ? 16 : 1;
    const int64_t elements = g_.output_elements() * (depth + 1) / ease;
    tasks_ = task_count(tiles_, elements);
    // Too few tiles to keep threads busy: they take parts of one tile's cells instead.
    if (tiles_ < kEnoughTiles) parts_ = std::min(task_count(depth, elements / tiles_), kMaxParts);
    if (parts_ > tasks_ || (parts_ > 1 && tiles_ % 2)) {
      tasks_ = 1;
    } else {
      parts_ = 1;
    }
  }

  // Calls body(tile) for every tile that `redo` asks for.
  template <class F>
  void for_each_tile(const F& body) const {
    for_each_range(threads_, tiles_, tasks_, redo_.watch(), [&](int64_t first, int64_t last) {
      for (int64_t index = first; index < last; ++index) {
        const Tile next = tile(index);
        as_item(next, [&] { body(next); });
      }
    });
  }

  void fold(const Pass<Acc>& pass, const Tile& tile, Acc* out, const Acc* centres = nullptr) {
    const Walk walk{*this, pass, tile, centres};
    const int64_t depth = g_.cells_per_output();
    if (parts_ == 1) return walk.start(0, depth, out);

    const int64_t pitch = round_up(tile.size(), kCacheLine / sizeof(Acc));
    const int64_t share = round_up(ceil_div(depth, parts_), depth > 64 * parts_ ? 64 : 1);
    const int64_t parts = ceil_div(depth, share);
    Scratch<Acc> partial(parts * pitch);
    for_each_range(threads_, parts, parts, redo_.watch(), [&](int64_t first, int64_t last) {
      as_item(tile, [&] {
        for (int64_t part = first; part < last; ++part) {
          walk.start(part * share, std::min(depth, (part + 1) * share),
                     partial.data() + part * pitch);
        }
      });
    });
    std::copy_n(partial.data(), tile.size(), out);
    for (int64_t part = 1; part < parts; ++part) {
      pass.merge(out, partial.data() + part * pitch, tile.size());
    }
  }

 private:
  static constexpr int64_t L = kLanes<Acc>;
  static constexpr int64_t kMaxTile = (16 << 10) / sizeof(Acc);
  static constexpr int64_t kTileBytes = 2 * kElementsPerTask;
  static constexpr int64_t kEnoughTiles = 16, kMaxParts = 32;

  // A tile has few results but much work, so each gets a reading of the flags.
  template <class F>
  void as_item(const Tile& tile, const F& body) const {
    const Results results{tile.output_offset, tile.output_offset + tile.size()};
    redo_.run(0, 1, 1, [=](int64_t) { return results; }, [&](int64_t, int64_t) { body(); });
  }

  Tile tile(int64_t index) const {
    const int64_t column = index % column_tiles_ * columns_, rest = index / column_tiles_;
    const int64_t item = rest % batch_tiles_ * batch_, group = rest / batch_tiles_;
    return {g_.groups.offset(group) + item * g_.rows * g_.inner + column,
            (group * g_.batch + item) * g_.inner + column, std::min(batch_, g_.batch - item),
            std::min(columns_, g_.inner - column)};
  }

  // One pass over cells [first, last) of each result of a tile, counted through slabs and rows.
  struct Walk {
    const Reducer& reducer;
    const Pass<Acc>& pass;
    const Tile& tile;
    const Acc* centres;
    const ReduceGeometry& g = reducer.g_;
    // Rows of a few columns would leave lanes idle, so L of them are taken as one long row.
    const bool leaves_lanes = g.inner % pass.strided_lanes != 0 && g.inner / pass.strided_lanes < 2;
    const bool joins_rows = g.inner > 1 && leaves_lanes&& g.rows >= 8 * L;
    // A leaf has at most this many chains for each result, side by side or one after the other.
    const int64_t chains = g.inner == 1 ? kRunChains * L : joins_rows ? L : 1;
    const int64_t leaf =
        std::max(kChainLength, g.slabs.size() == 1 ? chains * kChainLength
                                                   : std::min(chains * kChainLength, 16 * g.rows));
    const int64_t pitch = round_up(tile.size(), L);

    void start(int64_t first, int64_t last, Acc* out) const {
      int64_t levels = 0;
      while (leaf << levels < last - first) ++levels;
      Scratch<Acc> spare(levels * pitch);
      halve(first, last, out, spare.data());
    }

    void halve(int64_t first, int64_t last, Acc* out, Acc* spare) const {
      if (last - first <= leaf) return fold_leaf(first, last, out);
      const int64_t middle = first + ceil_div(last - first, 2 * leaf) * leaf;
      halve(first, middle, out, spare);
      halve(middle, last, spare, spare + pitch);
      pass.merge(out, spare, tile.size());
    }

    void fold_leaf(int64_t first, int64_t last, Acc* out) const {
      Block<Acc> block{
          0,     tile.batch, g.rows * g.inner, 0, g.inner, tile.columns, out, tile.columns,
          false, centres};
      if (first == last) return pass.strided(reducer.job_, block);
      for (int64_t slab = first / g.rows, row = first % g.rows; first < last; ++slab, row = 0) {
        block.offset = tile.input_offset + g.slabs.offset(slab) + row * g.inner;
        block.rows = std::min(g.rows - row, last - first);
        if (joins_rows) {
          fold_joined(block);
        } else {
          (g.inner == 1 ? pass.contiguous : pass.strided)(reducer.job_, block);
        }
        first += block.rows;
        block.accumulate = true;
      }
    }

    // Folds `copies` partial results for each column into `out`.
    void merge_copies(Acc* totals, int64_t copies, Acc* out, bool accumulate) const {
      for (int64_t half = copies / 2 * g.inner; half >= g.inner; half /= 2)
        pass.merge(totals, totals + half, half);
      if (accumulate) pass.merge(totals, out, g.inner);
      std::copy_n(totals, g.inner, out);
    }

    void fold_joined(const Block<Acc>& block) const {
      const int64_t width = L * g.inner, joined = block.rows / L;
      const Scratch<Acc> scratch(2 * width);
      Acc *const totals = scratch.data(), *const repeated = totals + width;
      for (int64_t item = 0; item < block.batch; ++item) {
        for (int64_t copy = 0; centres && copy < L; ++copy) {
          std::copy_n(centres + item * g.inner, g.inner, repeated + copy * g.inner);
        }
        const int64_t offset = block.offset + item * block.batch_stride;
        pass.strided(reducer.job_,
                     {offset, 1, 0, joined, width, width, totals, 0, false, repeated});
        pass.strided(reducer.job_, {offset + joined * width, 1, 0, 1, 0, block.rows % L * g.inner,
                                    totals, 0, true, repeated});
        merge_copies(totals, L, block.out + item * g.inner, block.accumulate);
      }
    }
  };

  const Operands& job_;
  const ReduceGeometry& g_;
  const Threads& threads_;
  Redo& redo_;
  int64_t batch_, columns_, batch_tiles_, column_tiles_, tiles_, tasks_, parts_ = 1;
};

}  // namespace poolsmith::POOLSMITH_TARGET
