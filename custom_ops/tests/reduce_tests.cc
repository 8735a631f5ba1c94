// Reductions.
#include "tests/runner.h"

namespace poolsmith::tests {
namespace {

// x[a, r, b, s, c] with r and s reduced, which covers every way in which runs can alternate.
struct Reduced {
  Shape shape;
  int64_t cells, outputs;

  explicit Reduced(Chance& chance) {
    for (int axis = 0; axis < 5; ++axis) shape.push_back(1);
    for (int turn = 0; turn < 4; ++turn) {
      int64_t& size = shape.sizes[chance.between(0, 4)];
      size = chance.size(
          std::min<int64_t>(chance.among({40, 9000}),
                            chance.among({20000, 20000, 300000}) / (shape.elements() / size) + 1));
    }
    cells = shape[1] * shape[3], outputs = shape.elements() / cells;
  }
  ReduceGeometry geometry() const { return ReduceGeometry::of(shape, 0b01010); }

  template <class F>
  double fold(const Sample& x, int64_t output, double total, const F& step) const {
    const int64_t c = output % shape[4], b = output / shape[4] % shape[2],
                  a = output / shape[4] / shape[2];
    for (int64_t r = 0; r < shape[1]; ++r) {
      for (int64_t s = 0; s < shape[3]; ++s)
        total = step(total, x[(((a * shape[1] + r) * shape[2] + b) * shape[3] + s) * shape[4] + c]);
    }
    return total;
  }
  double mean(const Sample& x, int64_t output) const {
    return fold(x, output, 0, std::plus<>()) / cells;
  }
};

bool reduce(const Runner& run, Chance& chance) {
  const Reduced r(chance);
  const DType type = chance.among({DType::kFloat, DType::kFloat, DType::kHalf, DType::kDouble,
                                   DType::kUint8, DType::kInt8, DType::kInt32, DType::kInt64});
  const Sample x(type, r.shape.elements(), chance, chance.one_in(8)), y(type, r.outputs);
  const ReduceKind kind =
      chance.among({ReduceKind::kMean, ReduceKind::kMax, ReduceKind::kMin,
                    is_float(type) ? ReduceKind::kLogSumExp : ReduceKind::kMean});
  run(ReduceJob{{x.input(), y.output(), {}, {}}, kind, r.geometry()});
  return y.holds_everywhere([&](int64_t i) {
    if (kind == ReduceKind::kMean) return r.mean(x, i);
    if (kind == ReduceKind::kMax) return r.fold(x, i, -INFINITY, larger);
    if (kind == ReduceKind::kMin)
      return -r.fold(x, i, -INFINITY, [](double a, double b) { return larger(a, -b); });
    return std::log(r.fold(x, i, 0, [](double sum, double cell) { return sum + std::exp(cell); }));
  });
}

// L1, L2, SumSquare and GlobalLpPool.
bool reduce_powers(const Runner& run, Chance& chance) {
  const Reduced r(chance);
  const DType type = chance.among({DType::kFloat, DType::kFloat, DType::kHalf, DType::kDouble});
  const Sample x(type, r.shape.elements(), chance, chance.one_in(8)), y(type, r.outputs);
  const double p = chance.among({1.0, 2.0, 3.0, 2.5}), root = chance.among({1.0, 1 / p});
  run(ReduceJob{{x.input(), y.output(), {p, true}, {root}}, ReduceKind::kSum, r.geometry()});
  return y.holds_everywhere([&](int64_t i) {
    const double total = r.fold(
        x, i, 0, [=](double sum, double cell) { return sum + std::pow(std::fabs(cell), p); });
    return std::pow(total, root);
  });
}

// Cells that take all 64 bits, so that nearly every sum and product wraps.
bool wrapping(const Runner& run, Chance& chance) {
  const int64_t rows = chance.size(70), inner = chance.size(70);
  const Sample x(DType::kInt64, rows * inner), y(DType::kInt64, inner);
  std::generate_n(x.as<uint64_t>(), rows * inner,
                  [&] { return uint64_t{0x9e3779b97f4a7c15} * chance.between(1, 1 << 30) | 1; });
  x.as<int64_t>()[0] = INT64_MIN + chance.between(0, 1);
  const bool multiplies = chance.one_in(4);
  const Power power = multiplies ? Power{} : chance.among({Power{}, Power{1, true}, Power{2}});
  const ReduceKind kind = multiplies ? ReduceKind::kProduct : ReduceKind::kSum;
  run(ReduceJob{
      {x.input(), y.output(), power, {}}, kind, ReduceGeometry::of({2, {rows, inner}}, 0b01)});
  bool passes = true;
  for (int64_t i = 0; i < inner; ++i) {
    uint64_t total = multiplies;
    for (int64_t row = 0; row < rows; ++row) {
      uint64_t term = x.as<uint64_t>()[row * inner + i];
      if (power.absolute && term >> 63) term = -term;
      if (power.exponent == 2) term *= term;
      total = multiplies ? total * term : total + term;
    }
    passes = passes && y.as<uint64_t>()[i] == total;
  }
  return passes;
}

const Test kTests[] = {
    {"reduce", reduce, 250}, {"reduce_powers", reduce_powers, 40}, {"wrapping", wrapping, 40}};

}  // namespace
}  // namespace poolsmith::tests
