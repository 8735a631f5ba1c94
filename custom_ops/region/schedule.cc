// Turns a region's nodes into passes, and each pass into steps.
#include <map>
#include <tuple>
#include <utility>

#include "region/placement.h"
#include "region/tiling.h"

namespace poolsmith::region {
namespace {

constexpr int64_t kFloatsPerLine = 16;
constexpr int kNoStream = -1;

// Rows that we lay out start on a cache line, unless they are so short that it pays to join them.
constexpr int64_t padded(int64_t columns) {
  return columns <= kFloatsPerLine ? columns : round_up(columns, kFloatsPerLine);
}

// Where a whole value lives: the start of a stream, and a stride for each loop.
struct Home {
  Stream start;
  Sizes strides;
};

// Gives each temporary a tile of memory, which is used again after its last reader.
int64_t allocate_tiles(Pass& pass) {
  const int64_t floats = round_up(pass.rows().piece * padded(pass.columns().piece), kFloatsPerLine);
  std::vector<size_t> last_read(pass.streams.size()), holders;
  for (size_t i = 0; i < pass.steps.size(); ++i) {
    for (int operand : pass.steps[i].operands) last_read[operand] = i;
  }
  for (size_t i = 0; i < pass.steps.size(); ++i) {
    const Step& step = pass.steps[i];
    if (pass.streams[step.result].memory != Memory::kTile) continue;
    const size_t done = step.kind == Step::kMap ? i + 1 : i;  // A map can work in place.
    auto tile = std::find_if(holders.begin(), holders.end(),
                             [&](size_t holder) { return last_read[holder] < done; });
    if (tile == holders.end()) tile = holders.insert(tile, 0);
    *tile = step.result;
    pass.streams[step.result].offset = (tile - holders.begin()) * floats * sizeof(float);
  }
  return holders.size() * floats;
}

// A counter then moves only the streams that follow it, which most do not.
void tie_streams_to_counters(Stage& stage) {
  const int blocks = stage.blocks.size();
  for (Pass& pass : stage.passes) {
    pass.first_stream = stage.stream_count;
    for (const Stream& stream : pass.streams) {
      for (const auto [counter, bytes] : stream.terms) {
        Counter& own = counter < blocks ? stage.blocks[counter] : pass.tiles[counter - blocks];
        own.strides.push_back({stage.stream_count, bytes});
      }
      ++stage.stream_count;
    }
  }
}

class Scheduler {
 public:
  Scheduler(const Nodes& nodes, const Loops& loops)
      : nodes_(nodes), loops_(loops), places_(place(nodes, loops)), homes_(nodes.size()) {
    stage_.sizes = loops.sizes;
    stage_.sizes.push_back(1);  // For a pass that has no loop for its rows or columns.
  }

  Stage run() && {
    std::vector<int> live;
    live.reserve(nodes_.size());
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (places_[node].when != kNever) live.push_back(node);
    }
    cut_into_blocks(live);
    for (int node : live) house_tensor(node);

    // Within a level, a smaller space goes first: the larger ones broadcast its values.
    std::map<std::tuple<int, int, LoopSet>, std::vector<int>> sinks;
    for (int node : live) {
      if (!ends_in_memory(nodes_[node]) && !is_stored(node)) continue;
      const Placement& x = places_[ends_in_memory(nodes_[node]) ? operand(node) : node];
      const int level = ends_in_memory(nodes_[node]) ? x.level : x.when;
      sinks[{level, __builtin_popcountll(x.space), x.space}].push_back(node);
    }
    stage_.passes.reserve(sinks.size());
    for (const auto& [key, nodes] : sinks) add_pass(std::get<0>(key), std::get<2>(key), nodes);
    add_prefetches(stage_);
    tie_streams_to_counters(stage_);
    return std::move(stage_);
  }

 private:
  int operand(int node, int index = 0) const {
    return places_[nodes_[node].operands[index]].source;
  }
  bool is_computed(int node) const {
    return nodes_[node].op == Op::kMap || nodes_[node].op == Op::kExpand;
  }

  // Without a reduction there is one large pass, and nothing to keep in cache for the next.
  void cut_into_blocks(const std::vector<int>& live) {
    LoopSet free = ~LoopSet{0};
    bool reduces = false;
    std::vector<LoopSet> spaces;
    spaces.reserve(live.size());
    for (int node : live) {
      spaces.push_back(places_[node].space);
      if (ends_in_memory(nodes_[node])) free &= places_[node].space;
      reduces |= nodes_[node].op == Op::kFold;
    }
    block_ = block_sizes(stage_.sizes, reduces ? free : 0, spaces);
    for (int loop = 0; loop < static_cast<int>(block_.size()); ++loop) {
      const int64_t count = ceil_div(stage_.sizes[loop], block_[loop]);
      if (count > 1) stage_.blocks.push_back({loop, block_[loop], count});
      stage_.block_count *= count;
    }
  }

  Home tensor_of(int node) const {
    Home home{{Memory::kTensor, nodes_[node].tensor, nodes_[node].type}, Sizes(block_.size())};
    const std::vector<int>& order = loops_.of_node[node];
    int64_t stride = 1;
    for (auto loop = order.rbegin(); loop != order.rend(); ++loop)
      home.strides[*loop] = std::exchange(stride, stride * stage_.sizes[*loop]);
    return home;
  }

  Home floats_at(Memory memory, int64_t index) const {
    return {{memory, 0, DType::kFloat, index * size_of(DType::kFloat)}, Sizes(block_.size())};
  }

  // Or `copies` of one without padding, for the parts of a fold.
  Home block_buffer(LoopSet space, int64_t copies = 1) {
    Home home = floats_at(Memory::kBlock, stage_.block_floats);
    int64_t stride = 1;
    for (int loop = block_.size(); loop--;) {
      if (!(space & only(loop))) continue;
      const bool is_row = stride == 1 && copies == 1;
      home.strides[loop] =
          std::exchange(stride, is_row ? padded(block_[loop]) : stride * block_[loop]);
    }
    stage_.block_floats += round_up(stride * copies, kFloatsPerLine);
    return home;
  }

  void house_tensor(int node) {
    const Node& own = nodes_[node];
    if (own.op == Op::kInput) homes_[node] = tensor_of(node);
    if (own.op == Op::kConstant) {
      homes_[node] = floats_at(Memory::kConstants, stage_.constants.size());
      stage_.constants.push_back(own.constant);
    }
    if (own.op != Op::kOutput) return;
    // A float32 output with contiguous columns is computed in place. Any other is moved there.
    const std::vector<int>& order = loops_.of_node[node];
    const bool is_contiguous =
        order.empty() || order.back() == *std::max_element(order.begin(), order.end());
    const int x = operand(node);
    const bool in_place =
        own.type == DType::kFloat && is_contiguous && is_computed(x) && !homes_[x];
    homes_[in_place ? x : node] = tensor_of(node);
    if (in_place) guests_.try_emplace(x);
  }

  // Whether the value is kept for other passes.
  bool is_stored(int node) const {
    const Placement& own = places_[node];
    return is_computed(node) && (own.is_broadcast || (own.is_reused && !is_recomputed(node)));
  }

  // The less memory a block touches, the more of it stays in cache.
  void house_intermediate(int node) {
    std::optional<Home> vacated;
    for (size_t index = 0; index < nodes_[node].operands.size(); ++index) {
      const int x = operand(node, index);
      const bool is_done = --places_[x].reads == 0 && is_computed(x) && !places_[x].is_broadcast;
      if (is_done && homes_[x] && homes_[x]->start.memory == Memory::kBlock) vacated = homes_[x];
    }
    // Where a block has several tiles, a temporary is better off in a tile of its own.
    if (homes_[node] || (!is_stored(node) && pass_.tile_count > 1)) return;
    homes_[node] = vacated;
    if (!homes_[node] && is_stored(node)) homes_[node] = borrow_output(node);
    if (!homes_[node] && is_stored(node)) homes_[node] = block_buffer(space_);
  }

  // A large value can wait in the output that it leads to. That may be an input's memory too, so
  // the inputs must have been read.
  std::optional<Home> borrow_output(int node) {
    if (pass_.elements <= kSmallBlock || places_[node].is_broadcast) return std::nullopt;
    for (size_t x = 0; x < nodes_.size(); ++x) {
      if (nodes_[x].op == Op::kInput && places_[x].space == space_ && places_[x].reads > 0)
        return std::nullopt;
    }
    for (auto& [y, guest] : guests_) {
      const bool is_free = !guest || places_[*guest].reads == 0;
      if (is_free && places_[y].space == space_ && is_read_only_for(nodes_, places_, node, y)) {
        guest = node;
        return homes_[y];
      }
    }
    return std::nullopt;
  }

  // In a block beyond the cache, one cheap step on an input beats a round trip to memory.
  bool is_recomputed(int node) const {
    const Node& own = nodes_[node];
    if (own.op != Op::kMap || !kMaps[own.primitive].is_cheap) return false;
    int cost = 0;
    for (size_t index = 0; index < own.operands.size(); ++index) {
      const int x = operand(node, index);
      if (places_[x].space == places_[node].space) cost += nodes_[x].op == Op::kInput ? 1 : 2;
    }
    return cost <= 1 && elements_in(places_[node].space, block_) > kCachedBlock;
  }

  void add_pass(int level, LoopSet space, const std::vector<int>& sinks) {
    LoopSet reduced = 0, contiguous = 0;
    for (int node : sinks) reduced |= space & ~places_[node].space;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      const bool is_tensor = nodes_[node].op == Op::kInput || nodes_[node].op == Op::kOutput;
      if (is_tensor && space && places_[node].space == space)
        contiguous |= only(loops_.of_node[node].back());
    }
    level_ = level;
    space_ = space;
    streams_.assign(nodes_.size(), kNoStream);
    pass_ = {};
    pass_.tiles = tiles_of(space, block_, reduced, contiguous);
    pass_.elements = elements_in(space, block_);
    for (const Counter& counter : pass_.tiles) pass_.tile_count *= counter.count;
    // Beyond the cache, a pass starts where the last one ended.
    if (pass_.elements > kCachedBlock) pass_.runs_backward = large_passes_++ % 2;

    for (int node : sinks) {
      const int x = read(ends_in_memory(nodes_[node]) ? operand(node) : node);
      if (ends_in_memory(nodes_[node])) --places_[operand(node)].reads;
      if (nodes_[node].op == Op::kFold && !variance_beside(node, sinks)) add_fold(node, x);
      if (nodes_[node].op == Op::kOutput && homes_[node])
        add_step({Step::kMove, 0, stream_to(*homes_[node]), {x}});
    }
    for (int node : sinks) {
      if (const std::optional<int> variance = variance_beside(node, sinks)) {
        homes_[node] = homes_[*variance];
        homes_[node]->start.offset += elements_in(places_[node].space, block_) * sizeof(float);
      }
    }
    stage_.tile_floats = std::max(stage_.tile_floats, allocate_tiles(pass_));
    stage_.passes.push_back(std::move(pass_));
  }

  // For a mean, a variance of the same cells. That one's second result is the mean.
  std::optional<int> variance_beside(int mean, const std::vector<int>& sinks) const {
    const auto is = [&](int node, std::string_view name) {
      return nodes_[node].op == Op::kFold && kFolds[nodes_[node].primitive].name == name;
    };
    if (!is(mean, "reduce_mean")) return std::nullopt;
    for (int node : sinks) {
      if (is(node, "reduce_variance") && operand(node) == operand(mean) &&
          places_[node].space == places_[mean].space) {
        return node;
      }
    }
    return std::nullopt;
  }

  // The stream of a value's tiles as float32, after any steps that it takes to make them.
  int read(int node) {
    if (streams_[node] != kNoStream) return streams_[node];
    const std::optional<Home>& home = homes_[node];
    const bool is_due = places_[node].when == level_ && places_[node].space == space_;
    if (home && !(is_computed(node) && is_due)) {
      const int stored = stream_to(*home);
      const Stream& stream = pass_.streams[stored];
      const bool is_usable = stream.type == DType::kFloat && stream.column_stride <= 1;
      return streams_[node] =
                 is_usable ? stored : add_step({Step::kMove, 0, temporary(), {stored}});
    }
    std::vector<int> operands(nodes_[node].operands.size());
    for (size_t index = 0; index < operands.size(); ++index)
      operands[index] = read(operand(node, index));
    house_intermediate(node);
    const Step::Kind kind = nodes_[node].op == Op::kMap ? Step::kMap : Step::kMove;
    const int result = home ? stream_to(*home) : temporary();
    return streams_[node] = add_step({kind, nodes_[node].primitive, result, std::move(operands)});
  }

  void add_fold(int node, int x) {
    const LoopSet kept = places_[node].space;
    const double share = 1.0 / elements_in(space_ & ~kept, block_);
    Merge merge{
        nodes_[node].primitive, stage_.block_floats, elements_in(kept, block_), share, {1.0}, {}};
    std::vector<Stream::Term> to_part;
    for (size_t index = pass_.tiles.size(); index--;) {
      const Counter& counter = pass_.tiles[index];
      if (kept & only(counter.loop)) continue;
      const std::vector<double> inner = std::exchange(merge.cells, {});
      for (int64_t done = 0; done < block_[counter.loop]; done += counter.piece) {
        const int64_t extent = std::min(counter.piece, block_[counter.loop] - done);
        for (double cells : inner) merge.cells.push_back(cells * extent);
      }
      const int64_t floats = inner.size() * 2 * merge.size;
      merge.counters.push_back(stage_.blocks.size() + index);
      to_part.push_back({merge.counters.back(), floats * size_of(DType::kFloat)});
    }
    homes_[node] = block_buffer(kept, 2 * merge.cells.size());
    const int result = stream_to(*homes_[node]);
    std::vector<Stream::Term>& terms = pass_.streams[result].terms;
    terms.insert(terms.end(), to_part.begin(), to_part.end());
    add_step({Step::kFold, merge.primitive, result, {x}, static_cast<int>(pass_.merges.size())});
    pass_.merges.push_back(std::move(merge));
  }

  int stream_to(const Home& home) {
    Stream stream = home.start;
    int number = 0;
    const auto follow = [&](const Counter& counter, bool moves) {
      const int64_t bytes = home.strides[counter.loop] * counter.piece * size_of(stream.type);
      if (moves && bytes && counter.count > 1) stream.terms.push_back({number, bytes});
      ++number;
    };
    for (const Counter& counter : stage_.blocks) follow(counter, stream.memory == Memory::kTensor);
    for (const Counter& counter : pass_.tiles) follow(counter, true);
    stream.row_stride = home.strides[pass_.rows().loop];
    stream.column_stride = home.strides[pass_.columns().loop];
    return add_stream(std::move(stream));
  }

  int temporary() {
    return add_stream({Memory::kTile, 0, DType::kFloat, 0, {}, padded(pass_.columns().piece), 1});
  }
  int add_stream(Stream stream) {
    pass_.streams.push_back(std::move(stream));
    return pass_.streams.size() - 1;
  }
  int add_step(Step step) { return pass_.steps.emplace_back(std::move(step)).result; }

  const Nodes& nodes_;
  const Loops& loops_;
  std::vector<Placement> places_;
  std::vector<std::optional<Home>> homes_;
  // For each value that is computed in an output, the last one that waited there.
  std::map<int, std::optional<int>> guests_;
  Sizes block_;
  Stage stage_;
  int large_passes_ = 0;

  // The pass being made.
  Pass pass_;
  int level_ = 0;
  LoopSet space_ = 0;
  std::vector<int> streams_;  // Of each node.
};

}  // namespace

Stage schedule(const Nodes& nodes, const Loops& loops) { return Scheduler(nodes, loops).run(); }

}  // namespace poolsmith::region
