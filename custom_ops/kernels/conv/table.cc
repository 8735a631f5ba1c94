// The inner loops of a convolution, compiled for one instruction set.
#include "kernels/region/table.h"
#include "kernels/conv/passes.h"
#include "kernels/conv/product.h"
#include "kernels/tables.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

using Pass = conv::Kernels::Pass;

// Calls body(count) with a constant that equals `count`, which is from 1 to kMost.
template <int kMost, class F>
Pass with_constant(int count, const F& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  return body(std::integral_constant<int, kMost>{});
}

Pass to_points(int points) {
  return with_constant<conv::kMaxPoints>(points, [](auto n) { return pass<ToPoints<n>>; });
}

Pass to_results(int tile, int points) {
  return with_constant<conv::kMaxPoints>(points, [&](auto n) {
    using Points = decltype(n);
    return with_constant<n>(tile, [](auto m) { return pass<ToResults<m, Points::value>>; });
  });
}

}  // namespace

constexpr conv::Kernels kConvKernels{kPanel,     multiply,     to_points,
                                     to_results, add_energies, kRegionKernels};

}  // namespace poolsmith::POOLSMITH_TARGET
