// The two inner loops of every reduction. Pools use the second one to read their input.
#pragma once

#include "kernels/folds.h"
#include "kernels/reduce/passes.h"
#include "kernels/terms.h"

namespace poolsmith::POOLSMITH_TARGET {

// How many cells one vector of a reader holds, if the reader has already folded some together.
template <class Reader, class Acc>
constexpr int kCellsPerVector = kLanes<Acc>;

// One column with a row stride of 1: each result is a contiguous run of cells. Runs are folded
// kChains at a time, which shares the loop among short ones and gives long ones several streams.
template <class Fold, class Reader, class Term>
void fold_contiguous(const Operands& job, const Block<typename Fold::Acc>& given) {
  using Acc = typename Fold::Acc;
  using V = Vec<Acc>;
  using In = typename Reader::In;
  constexpr int L = kLanes<Acc>, kStep = kCellsPerVector<Reader, Acc>,
                kGroup = std::max(L, kChains);
  constexpr int64_t kChain = kChainLength * kStep;
  const Block<Acc> block = given;
  const Reader read(job);
  const Term term(job);
  const Fold fold;
  const V identity = splat(Fold::kIdentity);
  const int64_t whole = block.rows / kStep * kStep;
  const Partial tail{static_cast<int>(block.rows - whole)};
  const In* const cells = static_cast<const In*>(job.x.data) + block.offset;
  const auto each = [](const auto& body) POOLSMITH_INLINE_LAMBDA { unroll<kChains>(body); };

  for (int64_t first = 0; first < block.batch; first += kGroup) {
    const int64_t count = std::min<int64_t>(kGroup, block.batch - first);
    V totals[kGroup];
    // Each chain takes neighbouring runs, so that it reads on where it left off.
    const int64_t share = ceil_div(count, kChains), gap = share * block.batch_stride;
    const In* run = cells + first * block.batch_stride;
    const In* const last = run + (count - 1) * block.batch_stride;
    for (int64_t turn = 0; turn < share; ++turn, run += block.batch_stride) {
      const In* runs[kChains];
      V chains[kChains], centres[kChains];
      each([&](int c) POOLSMITH_INLINE_LAMBDA {
        runs[c] = std::min(run + c * gap, last);  // Spare chains repeat the last run.
        centres[c] = Term::kCentred
                         ? splat(block.centres[first + std::min(c * share + turn, count - 1)])
                         : V{};
        V rest = read(runs[c] + whole, tail);
        if constexpr (Term::kCentred) rest = tail.keep(rest, centres[c]);
        chains[c] = kStep > L ? rest : tail.keep(term(rest, centres[c]), identity);
      });
      for (int64_t i = 0, end = std::min(whole, kChain);; end = std::min(whole, end + kChain)) {
        for (; i < end; i += kStep) {
          each([&](int c) POOLSMITH_INLINE_LAMBDA {
            chains[c] = fold(chains[c], term(read(runs[c] + i, Whole{}), centres[c]));
          });
        }
        V* const total = totals + turn;
        if (end > kChain)
          each([&](int c)
                   POOLSMITH_INLINE_LAMBDA { chains[c] = fold(chains[c], total[c * share]); });
        each([&](int c) POOLSMITH_INLINE_LAMBDA { total[c * share] = chains[c]; });
        if (end == whole) break;
        each([&](int c) POOLSMITH_INLINE_LAMBDA { chains[c] = identity; });
      }
    }
    sweep_once<L>(count, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      Acc* out = block.out + first + i;
      const V results = fold_lanes<Fold>(totals + i, std::min<int64_t>(L, count - i));
      at.store(out, block.accumulate ? fold(at.load(out), results) : results);
    });
  }
}

// Rows that are read side by side: few enough streams for the hardware prefetcher to follow.
constexpr int64_t kRowsAtOnce = 8;

// Any row stride: vectors run along the columns.
template <class Fold, class Reader, class Term>
void fold_strided(const Operands& job, const Block<typename Fold::Acc>& given) {
  using Acc = typename Fold::Acc;
  using V = Vec<Acc>;
  constexpr int L = kLanes<Acc>;
  const Block<Acc> block = given;
  const Reader read(job);
  const Term term(job);
  const Fold fold;

  for (int64_t item = 0; item < block.batch; ++item) {
    const auto* matrix = static_cast<const typename Reader::In*>(job.x.data) + block.offset +
                         item * block.batch_stride;
    const int64_t results = item * block.out_stride;
    int64_t row = 0;
    do {
      const int64_t rows = std::min(kRowsAtOnce, block.rows - row);
      const bool accumulate = block.accumulate || row > 0;
      const auto strip = [&](auto vectors, int64_t column, auto at) POOLSMITH_INLINE_LAMBDA {
        Acc* out = block.out + results + column;
        V totals[vectors], centres[vectors];
        unroll<vectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
          totals[v] = accumulate ? at.load(out + v * L) : splat(Fold::kIdentity);
          centres[v] = Term::kCentred ? at.load(block.centres + results + column + v * L) : V{};
        });
        const auto* cells = matrix + row * block.row_stride + column;
        for (int64_t left = rows; left > 0; --left, cells += block.row_stride) {
          unroll<vectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
            totals[v] = fold(totals[v], term(read(cells + v * L, at), centres[v]));
          });
        }
        unroll<vectors>([&](int v) POOLSMITH_INLINE_LAMBDA { at.store(out + v * L, totals[v]); });
      };
      int64_t column = 0;
      for (; column + kChains * L <= block.columns; column += kChains * L) {
        strip(std::integral_constant<int, kChains>{}, column, Whole{});
      }
      sweep_once<L>(block.columns - column, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
        strip(std::integral_constant<int, 1>{}, column + i, at);
      });
      row += rows;
    } while (row < block.rows);
  }
}

template <class Fold>
void merge(typename Fold::Acc* into, const typename Fold::Acc* other, int64_t count) {
  sweep_once<kLanes<typename Fold::Acc>>(count, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
    at.store(into + i, Fold{}(at.load(into + i), at.load(other + i)));
  });
}

template <class Fold, class Reader, class Term = Itself>
constexpr Pass<typename Fold::Acc> kPass{fold_contiguous<Fold, Reader, Term>,
                                         fold_strided<Fold, Reader, Term>, merge<Fold>};

}  // namespace poolsmith::POOLSMITH_TARGET
