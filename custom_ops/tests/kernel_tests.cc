// Every kernel table against plain loops, without onnxruntime: for sanitizers and for emulators.
//
//   kernel_tests [SET]    tests each instruction set of this CPU, and fails if SET is not one
#include <cstdio>

#include "plan/table.h"
#include "tests/samples.h"

namespace poolsmith::tests {
namespace {

template <class Job>
bool run(const InstructionSet& set, const Job& job) {
  return set.table<Job>().run(job, {});
}

PoolGeometry random_pool(Chance& chance, int rank, bool channels_last) {
  const bool is_common = chance.one_in(2);
  const int64_t size = chance.among({2, 3, 3, 5}), stride = chance.between(1, 2);
  Axis axes[kMaxSpatialAxes];
  for (int i = 0; i < rank; ++i) {
    Window window{size, stride, stride == 1 ? chance.between(1, 2) : 1};
    if (!is_common) {
      window = {chance.among({1, 2, 3, 4, 7, rank == 1 ? 70 : 9, rank < 3 ? 27 : 1}),
                chance.among({1, 1, 2, 3, 5, 18}), chance.among({1, 1, 1, 3})};
    }
    window.pad_begin = chance.among<int64_t>({0, window.kernel / 2, is_common ? 0 : window.kernel});
    window.pad_end = chance.between(0, window.kernel - is_common);
    window.ceil_mode = chance.one_in(3);
    const int64_t cells = chance.size(rank == 1       ? 3000
                                      : i == rank - 1 ? 140 / (rank - 1)
                                                      : 90 / rank / rank);
    do axes[i] = Axis::sliding(window, cells);
    while (axes[i].out == 0 && ++window.pad_end);
  }
  const int64_t channels =
      chance.size(std::clamp<int64_t>(8000 / PoolGeometry::of(1, axes, rank, 1).work(), 1, 70));
  return PoolGeometry::of(channels_last ? 2 : channels, axes, rank, channels_last ? channels : 1);
}

// Many small planes, whose windows are centred on their cells.
PoolGeometry random_centred_pool(Chance& chance) {
  const auto axis = [&] {
    const int64_t reach = chance.among({0, 1, 1, 1, 2, 6}), dilation = chance.among({1, 1, 1, 2});
    return Axis::sliding({2 * reach + 1, 1, dilation, reach * dilation, reach * dilation},
                         chance.size(17));
  };
  return {chance.between(64, 100), {}, axis(), axis(), 1};
}

struct Windowed {
  int64_t cells = 0, padded_cells = 0;
};

// Calls visit(offset) for each cell of the window of output `index`.
template <class F>
Windowed visit_window(const PoolGeometry& g, int64_t index, const F& visit) {
  const int64_t channel = index % g.inner, x = (index /= g.inner) % g.width.out;
  const int64_t y = (index /= g.width.out) % g.height.out,
                z = (index /= g.height.out) % g.depth.out;
  const auto taps = [](const Axis& axis, int64_t window, const auto& body) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t at = window * axis.stride - axis.pad_begin + tap * axis.dilation;
      if (at < axis.in + axis.pad_end) body(at, at >= 0 && at < axis.in);
    }
  };
  Windowed counts;
  taps(g.depth, z, [&](int64_t d, bool in_depth) {
    taps(g.height, y, [&](int64_t h, bool in_height) {
      taps(g.width, x, [&](int64_t w, bool in_width) {
        ++counts.padded_cells;
        if (!in_depth || !in_height || !in_width) return;
        ++counts.cells;
        visit((((index / g.depth.out * g.depth.in + d) * g.height.in + h) * g.width.in + w) *
                  g.inner +
              channel);
      });
    });
  });
  return counts;
}

double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }

bool pool(const InstructionSet& set, Chance& chance) {
  const PoolGeometry g = chance.one_in(12)
                             ? random_centred_pool(chance)
                             : random_pool(chance, chance.among({1, 2, 2, 2, 3}), chance.one_in(3));
  const DType type = chance.among({DType::kFloat, DType::kFloat, DType::kFloat, DType::kHalf,
                                   DType::kDouble, DType::kUint8, DType::kInt8});
  const Sample x(type, g.input_elements(), chance, chance.one_in(8)), y(type, g.output_elements());
  PoolJob job{{x.input(), y.output(), {}, {}}};
  job.kind = chance.among(
      {PoolKind::kMax, PoolKind::kMax, PoolKind::kMean, PoolKind::kMeanWithPads, PoolKind::kSum});
  if (job.kind == PoolKind::kSum) job.power = {2}, job.root = {0.5};
  job.geometry = g.simplified();
  return run(set, job) && y.holds_everywhere([&](int64_t i) {
    double total = job.adds() ? 0 : -INFINITY;
    const Windowed counts = visit_window(g, i, [&](int64_t cell) {
      total = !job.adds() ? larger(total, x[cell])
                          : total + x[cell] * (job.kind == PoolKind::kSum ? x[cell] : 1);
    });
    if (job.kind == PoolKind::kMean) return total / counts.cells;
    if (job.kind == PoolKind::kMeanWithPads) return total / counts.padded_cells;
    return job.adds() ? std::sqrt(total) : total;
  });
}

bool argmax(const InstructionSet& set, Chance& chance) {
  const PoolGeometry g = random_pool(chance, chance.between(1, 3), false);
  const DType type =
      chance.among({DType::kFloat, DType::kFloat, DType::kHalf, DType::kDouble, DType::kInt8});
  const Sample x(type, g.input_elements(), chance), y(type, g.output_elements()),
      indices(DType::kInt64, g.output_elements());
  const auto place = [&](int64_t i) {
    int64_t best = -1;
    visit_window(g, i, [&](int64_t cell) { best = best < 0 || x[cell] > x[best] ? cell : best; });
    return best;
  };
  return run(set, ArgmaxJob{{x.input(), y.output(), {}, {}}, g, indices.as<int64_t>()}) &&
         indices.holds_everywhere(place) &&
         y.holds_everywhere([&](int64_t i) { return indices[i] < 0 ? -INFINITY : x[indices[i]]; });
}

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
};

bool reduce(const InstructionSet& set, Chance& chance) {
  const Reduced r(chance, false);
  const DType type = chance.among({DType::kFloat, DType::kFloat, DType::kHalf, DType::kDouble,
                                   DType::kUint8, DType::kInt8, DType::kInt32, DType::kInt64});
  const Sample x(type, r.shape.elements(), chance, chance.one_in(8)), y(type, r.outputs);
  const ReduceKind kind =
      chance.among({ReduceKind::kMean, ReduceKind::kMax, ReduceKind::kMin,
                    is_float(type) ? ReduceKind::kLogSumExp : ReduceKind::kMean});
  return run(set, ReduceJob{{x.input(), y.output(), {}, {}}, kind, r.geometry()}) &&
         y.holds_everywhere([&](int64_t i) {
           if (kind == ReduceKind::kMean) return r.mean(x, i);
           if (kind == ReduceKind::kMax) return r.fold(x, i, -INFINITY, larger);
           if (kind == ReduceKind::kMin)
             return -r.fold(x, i, -INFINITY, [](double a, double b) { return larger(a, -b); });
           return std::log(
               r.fold(x, i, 0, [](double sum, double cell) { return sum + std::exp(cell); }));
         });
}

bool normalize(const InstructionSet& set, Chance& chance) {
  const Reduced r(chance, true);
  const Sample x(DType::kFloat, r.shape.elements(), chance), y(DType::kFloat, r.shape.elements()),
      scale(DType::kFloat, r.cells, chance);
  std::vector<double> means, spreads;
  for (int64_t i = 0; i < r.outputs; ++i) {
    const double mean = means.emplace_back(r.mean(x, i));
    spreads.push_back(std::sqrt(1 + r.fold(x, i, 0, [=](double sum, double cell) {
      return sum + (cell - mean) * (cell - mean);
    }) / r.cells));
  }
  const MomentsJob job{{x.input(), y.output(), {}, {}},
                       r.geometry(),
                       nullptr,
                       1,
                       scale.as<float>(),
                       scale.as<float>()};
  return run(set, job) && y.holds_everywhere([&](int64_t i) {
    const int64_t inner = r.shape[4], output = i / inner / r.cells * inner + i % inner;
    return ((x[i] - means[output]) / spreads[output] + 1) * scale[i / inner % r.cells];
  });
}

bool masks(const InstructionSet& set, Chance& chance) {
  const int64_t rows = chance.size(20), inner = chance.size(1100), size = rows * inner;
  const Sample x(DType::kFloat, size, chance), y(DType::kFloat, size), means(DType::kFloat, inner),
      mask(DType::kUint8, size, chance);
  const std::vector<float> weights(rows, 0.5f);
  return run(set, SelectJob{mask.as<uint8_t>(), x.as<float>(), weights.data(), y.as<float>(), size,
                            1, 0}) &&
         y.holds_everywhere([&](int64_t i) { return mask[i] ? x[i] : 0.5; }) &&
         run(set,
             MaskedMeanJob{x.as<float>(), weights.data(), means.as<float>(), 1, rows, inner, 0}) &&
         means.holds_everywhere([&](int64_t i) {
           double total = 0;
           for (int64_t row = 0; row < rows; ++row) total += x[row * inner + i];
           return total / rows;
         });
}

bool similarity(const InstructionSet& set, Chance& chance) {
  const Window window{3, chance.between(1, 2), 1, 1, 1};
  const PoolGeometry g{
      1, {}, Axis::sliding(window, chance.size(70)), Axis::sliding(window, chance.size(300)), 1};
  const Sample a(DType::kFloat, g.input_elements(), chance),
      b(DType::kFloat, g.input_elements(), chance), y(DType::kFloat, g.output_elements());
  constexpr double kC = 5000;
  const auto right = [&](int64_t i) {
    double ma = 0, mb = 0, squares = 0, cross = 0;
    visit_window(g, i, [&](int64_t at) {
      ma += a[at] / 9, mb += b[at] / 9, squares += (a[at] * a[at] + b[at] * b[at]) / 9,
          cross += a[at] * b[at] / 9;
    });
    return (2 * ma * mb + kC) / (ma * ma + mb * mb + kC) * (2 * (cross - ma * mb) + kC) /
           (squares - ma * ma - mb * mb + kC);
  };
  return run(set, SimilarityJob{a.as<float>(), b.as<float>(), y.as<float>(), kC, kC,
                                PoolKind::kMeanWithPads, g}) &&
         y.holds_everywhere(right, 1);
}

constexpr struct {
  const char* name;
  bool (*passes)(const InstructionSet&, Chance&);
  unsigned seeds;
} kTests[] = {{"pool", pool, 1000},    {"argmax", argmax, 150},
              {"reduce", reduce, 250}, {"normalize", normalize, 50},
              {"masks", masks, 20},    {"similarity", similarity, 20}};

}  // namespace
}  // namespace poolsmith::tests

int main(int argc, char** argv) {
  using namespace poolsmith;
  int passed = 0, failed = 0;
  bool is_missing = argc > 1;
  for (const InstructionSet* set : available_instruction_sets()) {
    std::printf("testing %s\n", set->name);
    is_missing = is_missing && std::strcmp(set->name, argv[1]) != 0;
    for (const auto& test : tests::kTests) {
      for (unsigned seed = 0; seed < test.seeds; ++seed) {
        tests::Chance chance(seed);
        const bool passes = test.passes(*set, chance);
        if (!passes) std::printf("FAILED %s %s, seed %u\n", set->name, test.name, seed);
        ++(passes ? passed : failed);
      }
    }
  }
  if (is_missing) std::printf("FAILED: this CPU has no %s\n", argv[1]);
  std::printf("%d passed, %d failed\n", passed, failed + is_missing);
  return failed + is_missing > 0;
}
