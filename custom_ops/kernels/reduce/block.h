// The inner loop of a reduction across rows, with which pools also read their input.
#pragma once

#include "kernels/reduce/contiguous.h"

namespace poolsmith::POOLSMITH_TARGET {

// Rows that are read side by side: few enough pages for the hardware prefetcher to follow.
inline int64_t rows_at_once(int64_t row_bytes) { return row_bytes > 512 ? 8 : 32; }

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
  const int64_t most_rows = rows_at_once(block.row_stride * sizeof(typename Reader::In));

  for (int64_t item = 0; item < block.batch; ++item) {
    const auto* matrix = static_cast<const typename Reader::In*>(job.x.data) + block.offset +
                         item * block.batch_stride;
    const int64_t results = item * block.out_stride;
    int64_t row = 0;
    do {
      const int64_t rows = std::min(most_rows, block.rows - row);
      const bool accumulate = block.accumulate || row > 0;
      const auto strip = [&](auto vectors, int64_t column, auto at) POOLSMITH_INLINE_LAMBDA {
        Acc* out = block.out + results + column;
        V totals[vectors], centres[vectors];
        const auto part = [&](int v) POOLSMITH_INLINE_LAMBDA { return spread(at, 1, v, L); };
        unroll<vectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
          totals[v] = accumulate ? part(v).load(out + v * L) : splat(Fold::kIdentity);
          centres[v] =
              Term::kCentred ? part(v).load(block.centres + results + column + v * L) : V{};
        });
        const auto* cells = matrix + row * block.row_stride + column;
        for (int64_t left = rows; left > 0; --left, cells += block.row_stride) {
          unroll<vectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
            totals[v] = fold(totals[v], term(read(cells + v * L, part(v)), centres[v]));
          });
        }
        unroll<vectors>([&](int v)
                            POOLSMITH_INLINE_LAMBDA { part(v).store(out + v * L, totals[v]); });
      };
      int64_t column = 0;
      for (; column + kChains * L <= block.columns; column += kChains * L) {
        strip(std::integral_constant<int, kChains>{}, column, Whole{});
      }
      if (const int rest = block.columns - column; kMasksFreely && rest > L) {
        rest > 2 * L ? strip(std::integral_constant<int, 4>{}, column, Partial{rest})
                     : strip(std::integral_constant<int, 2>{}, column, Partial{rest});
      } else {
        sweep_once<L>(rest, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
          strip(std::integral_constant<int, 1>{}, column + i, at);
        });
      }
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
