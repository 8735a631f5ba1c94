// The matrix product at one point of a convolution, a register tile at a time.
#pragma once

#include "conv/kernels.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {

constexpr int kLineVectors = conv::kSlab / kLanes<float>;

// Three quarters of the registers hold sums. The rest hold a row of weights, and one cell. A tall
// and narrow tile of sums makes few passes over weights that stream from memory.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kSumRegisters = 24;
#else
constexpr int kSumRegisters = 12;
#endif
constexpr int kPanel = std::max(1, kSumRegisters / 12 / kLineVectors);
constexpr int kMostRows = kSumRegisters / (kPanel * kLineVectors);

// A panel's weights for this many segments stay in L1. Adding up such pieces also rounds less than
// one long sum does.
constexpr int kSegmentsPerPiece = 8;

// For one panel and one piece. For each channel, `ahead` moves on by `pace` bytes.
template <int kRows, int kSlabs>
void multiply_rows(const conv::Product& product, int64_t first, bool adds, const char* ahead,
                   int64_t pace) {
  constexpr int L = kLanes<float>, kColumns = kSlabs * kLineVectors;
  const int64_t tiles = product.tiles;
  const auto each_sum = [](const auto& body) POOLSMITH_INLINE_LAMBDA {
    unroll<kRows * kColumns>([&](int i)
                                 POOLSMITH_INLINE_LAMBDA { body(i / kColumns, i % kColumns); });
  };
  Vec<float> sums[kRows][kColumns];
  each_sum([&](int row, int column) POOLSMITH_INLINE_LAMBDA { sums[row][column] = Vec<float>{}; });

  const float* weights = product.weights->channels;
  const float* const* claimed = product.claim.begin;
  for (const conv::Segment* segment = product.begin; segment != product.end; ++segment) {
    const float* cell = product.cells[segment->slab * tiles + first].channels;
    const float* const end = cell + segment->channels;
    if (claimed != product.claim.end) {
      const float* const piece = *claimed++;
      unroll<conv::kClaimedLines>([&](int line) POOLSMITH_INLINE_LAMBDA {
        __builtin_prefetch(piece + line * conv::kSlab, 1);
      });
    }
    do {
      prefetch<Cache::kL2>(ahead, (kSlabs + 1) / 2 * kCacheLine);
      ahead += pace;
      each_sum([&](int row, int column) POOLSMITH_INLINE_LAMBDA {
        sums[row][column] += Whole::load(weights + column * L) * cell[row * conv::kSlab];
      });
      weights += kColumns * L;
    } while (++cell != end);
  }

  conv::Line* const lines = product.sums + first;
  const auto place = [&](int row, int column) POOLSMITH_INLINE_LAMBDA {
    return lines[column / kLineVectors * tiles + row].channels + column % kLineVectors * L;
  };
  if (adds) {
    each_sum([&](int row, int column)
                 POOLSMITH_INLINE_LAMBDA { sums[row][column] += Whole::load(place(row, column)); });
  }
  each_sum([&](int row, int column)
               POOLSMITH_INLINE_LAMBDA { Whole::store(place(row, column), sums[row][column]); });
}

template <int... I>
constexpr auto register_tiles(std::integer_sequence<int, I...>) {
  return std::array{multiply_rows<I / kPanel + 1, I % kPanel + 1>...};
}

// The weights stay in L1 for all rows. Each group of rows fetches its share of the next weights, so
// that they stream from memory evenly.
inline void multiply(const conv::Product& whole) {
  static constexpr auto kTiles =
      register_tiles(std::make_integer_sequence<int, kMostRows * kPanel>{});
  const int tiles = whole.tiles, groups = ceil_div(tiles, kMostRows);
  const int least = tiles / groups, longer = tiles % groups, share = int{kCacheLine} / groups;
  const int64_t segments = even_piece(whole.end - whole.begin, kSegmentsPerPiece);
  conv::Product piece = whole;
  for (int slab = 0; slab < whole.slabs; slab += whole.panel) {
    piece.slabs = std::min(whole.panel, whole.slabs - slab);
    piece.sums = whole.sums + slab * whole.tiles;
    const int pace = piece.slabs * share;
    for (piece.begin = whole.begin; piece.begin != whole.end; piece.begin = piece.end) {
      piece.end = piece.begin + std::min<int64_t>(segments, whole.end - piece.begin);
      int channels = 0;
      for (const conv::Segment* each = piece.begin; each != piece.end; ++each)
        channels += each->channels;
      const conv::Line* const next = piece.weights + channels * piece.slabs;
      const char* ahead = reinterpret_cast<const char*>(next);
      for (int group = 0, first = 0; group < groups; ++group, ahead += pace * channels) {
        const int rows = least + (group < longer);
        kTiles[(rows - 1) * kPanel + piece.slabs - 1](piece, first, piece.begin != whole.begin,
                                                      ahead, pace);
        piece.claim.begin += std::min(piece.end - piece.begin, piece.claim.end - piece.claim.begin);
        first += rows;
      }
      piece.weights = next;
    }
  }
}

}  // namespace poolsmith::POOLSMITH_TARGET
