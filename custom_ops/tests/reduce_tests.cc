// Reductions, and the fused operators that are built on them.
#include "tests/runner.h"

namespace poolsmith::tests {
namespace {

// x[a, r, b, s, c] with r and s reduced, which covers every way in which runs can alternate.
struct Reduced {
  Shape shape;
  int64_t cells, outputs;

  Reduced(Chance& chance, bool adjacent) {
    for (int axis = 0; axis < 5; ++axis) shape.push_back(1);
    for (int turn = 0; turn < 4; ++turn) {
      int64_t& size = shape.sizes[chance.between(adjacent ? 2 : 0, 4)];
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
  double variance(const Sample& x, int64_t output) const {
    const auto step = [centre = mean(x, output)](double sum, double cell) {
      return sum + (cell - centre) * (cell - centre);
    };
    return fold(x, output, 0, step) / cells;
  }
};

bool reduce(const Runner& run, Chance& chance) {
  const Reduced r(chance, false);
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

bool normalize(const Runner& run, Chance& chance) {
  const Reduced r(chance, true);
  const Sample x(DType::kFloat, r.shape.elements(), chance), y(DType::kFloat, r.shape.elements()),
      scale(DType::kFloat, r.cells, chance);
  std::vector<double> means, spreads;
  for (int64_t i = 0; i < r.outputs; ++i) {
    means.push_back(r.mean(x, i));
    spreads.push_back(std::sqrt(1 + r.variance(x, i)));
  }
  const MomentsJob job{{x.input(), y.output(), {}, {}},
                       r.geometry(),
                       nullptr,
                       1,
                       scale.as<float>(),
                       scale.as<float>()};
  run(job);
  return y.holds_everywhere([&](int64_t i) {
    const int64_t inner = r.shape[4], output = i / inner / r.cells * inner + i % inner;
    return ((x[i] - means[output]) / spreads[output] + 1) * scale[i / inner % r.cells];
  });
}

bool masks(const Runner& run, Chance& chance) {
  const int64_t rows = chance.size(20), inner = chance.size(1100), size = rows * inner;
  const Sample x(DType::kFloat, size, chance), y(DType::kFloat, size), means(DType::kFloat, inner),
      mask(DType::kUint8, size, chance);
  const std::vector<float> weights(rows, 0.5f);
  run(SelectJob{mask.as<uint8_t>(), x.as<float>(), weights.data(), y.as<float>(), size, 1, 0});
  run(MaskedMeanJob{x.as<float>(), weights.data(), means.as<float>(), 1, rows, inner, 0});
  return y.holds_everywhere([&](int64_t i) { return mask[i] ? x[i] : 0.5; }) &&
         means.holds_everywhere([&](int64_t i) {
           double total = 0;
           for (int64_t row = 0; row < rows; ++row) total += x[row * inner + i];
           return total / rows;
         });
}

// L1, L2, SumSquare and ReducePowerMean.
bool reduce_powers(const Runner& run, Chance& chance) {
  const Reduced r(chance, false);
  const DType type = chance.among({DType::kFloat, DType::kFloat, DType::kHalf, DType::kDouble});
  const Sample x(type, r.shape.elements(), chance, chance.one_in(8)), y(type, r.outputs);
  const double p = chance.among({1.0, 2.0, 3.0, 2.5}), root = chance.among({1.0, 1 / p});
  const ReduceKind kind = chance.among({ReduceKind::kSum, ReduceKind::kMean});
  run(ReduceJob{{x.input(), y.output(), {p, true}, {root}}, kind, r.geometry()});
  return y.holds_everywhere([&](int64_t i) {
    const double total = r.fold(
        x, i, 0, [=](double sum, double cell) { return sum + std::pow(std::fabs(cell), p); });
    return std::pow(kind == ReduceKind::kMean ? total / r.cells : total, root);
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

bool moments(const Runner& run, Chance& chance) {
  const Reduced r(chance, false);
  const Sample x(DType::kFloat, r.shape.elements(), chance, chance.one_in(8)),
      means(DType::kFloat, r.outputs), variances(DType::kFloat, r.outputs);
  run(MomentsJob{{x.input(), means.output(), {}, {}}, r.geometry(), variances.as<float>()});
  return means.holds_everywhere([&](int64_t i) { return r.mean(x, i); }) &&
         variances.holds_everywhere([&](int64_t i) { return r.variance(x, i); });
}

const Test kTests[] = {{"reduce", reduce, 250},      {"reduce_powers", reduce_powers, 40},
                       {"wrapping", wrapping, 40},   {"moments", moments, 30},
                       {"normalize", normalize, 50}, {"masks", masks, 20}};

}  // namespace
}  // namespace poolsmith::tests
