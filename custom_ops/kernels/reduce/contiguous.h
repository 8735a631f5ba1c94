// The inner loop of a reduction whose cells lie side by side.
#pragma once

#include "kernels/folds.h"
#include "kernels/reduce/passes.h"
#include "kernels/terms.h"

namespace poolsmith::POOLSMITH_TARGET {

// How many cells one vector of a reader holds, if the reader has already folded some together.
template <class Reader, class Acc>
constexpr int kCellsPerVector = kLanes<Acc>;

// A few cells of a run, with the identity in the other lanes.
template <class Fold, class Reader, class Term>
POOLSMITH_INLINE auto read_some(const Reader& read, const Term& term,
                                const typename Reader::In* cells, Partial at,
                                Vec<typename Fold::Acc> centre) {
  using Acc = typename Fold::Acc;
  const Vec<Acc> values = read(cells, at);
  if constexpr (kCellsPerVector<Reader, Acc> > kLanes<Acc>) return values;
  return at.keep(term(Term::kCentred ? at.keep(values, centre) : values, centre),
                 splat(Fold::kIdentity));
}

// Runs of a few vectors, whose results fill whole vectors. Nothing leaves the registers.
template <class Fold, class Reader, class Term>
void fold_short_runs(const Operands& job, const Block<typename Fold::Acc>& given) {
  using Acc = typename Fold::Acc;
  using V = Vec<Acc>;
  constexpr int L = kLanes<Acc>, kStep = kCellsPerVector<Reader, Acc>, kRuns = std::min(L, 8);
  const Block<Acc> block = given;
  const Reader read(job);
  const Term term(job);
  const Fold fold;
  const int64_t whole = (block.rows - 1) / kStep * kStep, gap = block.batch_stride;
  const Partial tail{static_cast<int>(block.rows - whole)};
  const auto* cells = static_cast<const typename Reader::In*>(job.x.data) + block.offset;

  V results{};
  for (int64_t run = 0; run < block.batch; cells += kRuns * gap) {
    V chains[kRuns], centres[kRuns];
    unroll<kRuns>([&](int c) POOLSMITH_INLINE_LAMBDA {
      centres[c] = Term::kCentred ? splat(block.centres[run + c]) : V{};
      chains[c] = read_some<Fold>(read, term, cells + c * gap + whole, tail, centres[c]);
    });
    for (int64_t i = 0; i < whole; i += kStep) {
      unroll<kRuns>([&](int c) POOLSMITH_INLINE_LAMBDA {
        chains[c] = fold(chains[c], term(read(cells + c * gap + i, Whole{}), centres[c]));
      });
    }
    const V earlier =
        std::exchange(results, fold_terms<Pairwise<Fold>, kRuns>(
                                   [&](int c) POOLSMITH_INLINE_LAMBDA { return chains[c]; }));
    if ((run += kRuns) % L) continue;
    if constexpr (kRuns < L) results = Pairwise<Fold>{}(earlier, results);
    Acc* const out = block.out + run - L;
    Whole::store(out, block.accumulate ? fold(Whole::load(out), results) : results);
  }
}

// Runs of any length, kChains at a time, which gives long ones several streams.
template <class Fold, class Reader, class Term>
void fold_long_runs(const Operands& job, const Block<typename Fold::Acc>& given) {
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
  // A load across two cache lines takes a third longer from L2. So each long run starts with a few
  // cells on their own, by its index and not by its address, which would change the rounding.
  const bool peels = kMasksFreely && kStep * sizeof(In) == kVectorBytes &&
                     block.rows >= 32 * kStep && (block.offset | block.batch_stride) % kStep;
  const int64_t whole = (block.rows - peels * (kStep - 1)) / kStep * kStep;
  const int spare = block.rows - whole;
  const In *const tensor = static_cast<const In*>(job.x.data), *const cells = tensor + block.offset;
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
        const auto some = [&](const In* from, int size) POOLSMITH_INLINE_LAMBDA {
          return read_some<Fold>(read, term, from, {size}, centres[c]);
        };
        if (!peels) return void(chains[c] = some(runs[c] + whole, spare));
        const int head = (tensor - runs[c]) & (kStep - 1);
        chains[c] = some(runs[c], head);
        runs[c] += head;
        for (int i = 0; i < 2 * kStep; i += kStep)
          chains[c] =
              fold(chains[c], some(runs[c] + whole + i, std::clamp(spare - head - i, 0, kStep)));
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

// One column with a row stride of 1: each result is a contiguous run of cells.
template <class Fold, class Reader, class Term>
void fold_contiguous(const Operands& job, const Block<typename Fold::Acc>& block) {
  using Acc = typename Fold::Acc;
  constexpr int L = kLanes<Acc>, kShortVectors = 31;
  Block<Acc> rest = block;
  if constexpr (sizeof(Acc) == 4 && !std::is_same_v<Term, Raised>) {
    if (block.rows <= kShortVectors * kCellsPerVector<Reader, Acc>) {
      rest.batch = block.batch / L * L;
      fold_short_runs<Fold, Reader, Term>(job, rest);
      rest.offset += rest.batch * block.batch_stride;
      rest.out += rest.batch;
      if (block.centres) rest.centres += rest.batch;
      rest.batch = block.batch % L;
    }
  }
  if (rest.batch) fold_long_runs<Fold, Reader, Term>(job, rest);
}

}  // namespace poolsmith::POOLSMITH_TARGET
