#include "experiments/bench.h"

#include <algorithm>
#include <list>
#include <map>
#include <optional>

#include "experiments/rows.h"
#include "kernels/check/host_product.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/own/adapter.h"
#include "models/training/events.h"
#include "support/error.h"
#include "support/text.h"
#include "support/timing.h"
#include "support/watch.h"

namespace mnisttrain {
namespace {

constexpr int kRounds = 15;
constexpr int kLeastRounds = 3;
constexpr double kSampleSeconds = 5e-3;  // long enough to dwarf the timer and a graph's launch
constexpr int kMostRepeats = 500;        // in a sample, which on a GPU is a graph

void require_room(const Shape& shape, std::span<const Backend> backends) {
  // The host's matrices, a dense B and the expected C in float64, and a device's copies.
  const double m = shape.m, n = shape.n, k = shape.k;
  const double bytes = sizeof(float) * (m * k + k * n + m * n);
  auto free = static_cast<double>(free_memory_bytes()) / 8;
  for (const Backend& backend : backends)
    free = std::min(free, static_cast<double>(backend.device->free_bytes()));
  if (bytes > free)
    refuse("the matrices of {} take {}, and there is room for {}", shape.name(),
           format_bytes(bytes), format_bytes(free));
}

// Copies of a product's matrices to take turns with, and a way to push them all out of the caches.
class ColdCopies {
 public:
  ColdCopies(const HostProduct& host, Device& device)
      : device_(device), ballast_(device, std::min(kBallastBytes, device.free_bytes() / 4)) {
    do copies.push_back(host.copy_to(device));
    while (copies.size() < kMostRepeats &&
           sizeof(float) * copies.size() *
                   (copies[0].a.size() + copies[0].b.size() + copies[0].c.size()) <
               kBallastBytes / 8);
  }

  void evict() {
    Team* team = device_.gemm_setup().team;
    if (team == nullptr) return ballast_.zero();
    // A CPU's memset would bypass its caches.
    team->run(team->size(), [&](int part) {
      const Range range = share(std::ssize(ballast_), 64, part, team->size());
      for (std::ptrdiff_t i = range.begin; i < range.end; i += 64) ++ballast_.data()[i];
    });
  }

  std::vector<HostProduct::Copy> copies;

 private:
  static constexpr std::size_t kBallastBytes = 512 << 20;  // more than any last-level cache

  Device& device_;
  Buffer<unsigned char> ballast_;
};

// One backend on one shape.
class Contestant {
 public:
  Contestant(const Backend& backend, const HostProduct& host, const HostProduct::Copy& copy,
             double budget_seconds, ColdCopies* cold)
      : backend_(backend),
        device_(*backend.device),
        host_(host),
        copy_(copy),
        product_(copy.product),
        cold_(cold),
        adapter_(dynamic_cast<Adapter*>(backend.gemm.get())) {
    const double seconds = fit_to_budget(budget_seconds);
    verify(host);
    // An adapter has only one place for the operands that it copies.
    const bool copied =
        adapter_ != nullptr && adapter_->native(product_.shape()) != product_.shape();
    const int most = cold == nullptr ? kMostRepeats
                     : copied        ? 1
                                     : static_cast<int>(cold->copies.size());
    repeats_ = static_cast<int>(std::clamp<double>(kSampleSeconds / seconds, 1, most));
    rounds_ = static_cast<int>(
        std::clamp<double>(budget_seconds / (seconds * repeats_), kLeastRounds, kRounds));
    if (adapter_ == nullptr) {
      sample_ = record([gemm = backend.gemm.get()](const Product& p) { (*gemm)(p); });
    } else {
      sample_ = record([adapter = adapter_](const Product& p) { adapter->kernel(p); });
      adapter_sample_ =
          record([adapter = adapter_](const Product& p) { adapter->before(p), adapter->after(p); });
    }
  }

  const Backend& backend() const { return backend_; }

  void take_turn(int round) {
    if (round >= rounds_) return;
    if (adapter_ != nullptr) adapter_seconds_.push_back(time(adapter_sample_));
    seconds_.push_back(time(sample_) * scale_);
    if (device_.kind() == DeviceKind::kCuda && !estimate()) time_from_the_host();
  }

  // With `host`'s values in the copy, which stay there.
  void verify(const HostProduct& host) {
    host.upload_operands(copy_, device_);
    host.upload_c(copy_, device_);
    multiply();
    device_.wait();
    const Verdict verdict =
        host.judge(copy_, backend_.gemm->precision(), copy_.product.m() - product_.m());
    if (!verdict.failure.empty())
      fail(Status::kFailed, "wrong result: {}; `mnisttrain check` looks for the cause",
           verdict.failure);
    error_ = verdict.error;
  }

  bool adapted() const { return adapter_ != nullptr; }

  Json row(const Shape& shape) const {
    Json row = new_row("gemm");
    row.update(backend_fields(backend_));
    row.update({{"op", shape.op()},
                {"m", shape.m},
                {"n", shape.n},
                {"k", shape.k},
                {"seconds", median(seconds_)},
                {"gflops", shape.flops() / median(seconds_) / 1e9},
                {"low_seconds", quantile(seconds_, 0.1)},
                {"high_seconds", quantile(seconds_, 0.9)},
                {"samples", seconds_.size()},
                {"estimate", estimate()},
                {"error", error_},
                {"cold", cold_ != nullptr},
                {"adapter_seconds", adapted() ? Json(median(adapter_seconds_)) : Json()}});
    if (const std::string note = padding_note(*backend_.gemm, {shape}); !note.empty())
      row["padding"] = note;
    for (const auto& [name, samples] : host_seconds_) row[name] = median(samples);
    return row;
  }

 private:
  bool estimate() const { return product_.m() < copy_.product.m(); }
  void multiply() const { (*backend_.gemm)(product_); }

  // Tries ever more of the last rows, until they are all or the rest would clearly take too long.
  // The last two tries give the cost of a row apart from fixed costs, such as packing B.
  double fit_to_budget(double budget_seconds) {
    const int m = copy_.product.m();
    int rows_before = 0;
    double seconds_before = 0;
    for (int rows = 1;; rows = rows > m / 4 ? m : 4 * rows) {
      product_ = copy_.product.block(m - rows, 0, rows, product_.n());
      // A first call may load or compile a kernel, so all but long ones are timed twice.
      const auto once = [&] { return device_.seconds([&] { multiply(); }); };
      double seconds = once();
      if (device_.kind() == DeviceKind::kCuda || seconds < 0.25)
        seconds = std::min(seconds, once());
      const double whole = seconds + (seconds - seconds_before) / (rows - rows_before) * (m - rows);
      const bool telling = rows > 1 && seconds > 2 * seconds_before && seconds > budget_seconds / 8;
      if (rows == m || (telling && whole > budget_seconds)) {
        scale_ = rows == m ? 1 : whole / seconds;
        return seconds;
      }
      rows_before = rows;
      seconds_before = seconds;
    }
  }

  Work record(const std::function<void(const Product&)>& call) const {
    std::vector<Product> products(repeats_, product_);
    for (int i = 0; i < repeats_ && cold_ != nullptr; ++i)
      products[i] = cold_->copies[i].product.block(copy_.product.m() - product_.m(), 0,
                                                   product_.m(), product_.n());
    return device_.record([=] { std::ranges::for_each(products, call); });
  }

  double time(const Work& sample) {
    if (cold_ != nullptr)
      cold_->evict();
    else if (repeats_ > 1)
      sample();  // wakes the threads, or the GPU, and refills the caches
    return device_.seconds(sample) / repeats_;
  }

  // What a caller on the host waits for, in parts and whole. Host memory is the ordinary kind.
  void time_from_the_host() {
    result_.resize(static_cast<std::size_t>(product_.m()) * product_.n());
    const auto upload = [&] { host_.upload_operands(copy_, device_); };
    const auto download = [&] {
      device_.copy(result_.data(), product_.c.data, sizeof(float) * result_.size());
    };
    const auto time = [&](const char* name, const auto&... steps) {
      double seconds = 0;
      for (int pass = 0; pass < 2; ++pass) {  // the first warms the host's side of the path
        const Stopwatch stopwatch;
        (steps(), ...);
        device_.wait();
        seconds = stopwatch.seconds();
      }
      host_seconds_[name].push_back(seconds);
      return seconds;
    };
    const auto compute = [&] { multiply(); };
    const double call_seconds = time("call_seconds", compute);
    host_seconds_["launch_seconds"].push_back(std::max(0.0, call_seconds - seconds_.back()));
    time("upload_seconds", upload);
    time("download_seconds", download);
    time("resident_seconds", compute, download);
    time("round_trip_seconds", upload, compute, download);
  }

  const Backend& backend_;
  Device& device_;
  const HostProduct& host_;
  const HostProduct::Copy& copy_;
  Product product_;  // all of the copy's, or its last rows
  ColdCopies* cold_;
  Adapter* adapter_;
  int repeats_ = 1, rounds_ = 0;
  double scale_ = 1;  // from the time of `product_` to that of the whole
  double error_ = 0;
  Work sample_, adapter_sample_;
  std::vector<double> seconds_, adapter_seconds_;
  std::map<std::string, std::vector<double>> host_seconds_;
  std::vector<float> result_;
};

}  // namespace

std::vector<Json> bench_shape(const Shape& shape, std::span<const Backend> backends,
                              double budget_seconds, const Listener& listener, bool cold) {
  require_room(shape, backends);
  const HostProduct host({shape});
  std::map<std::pair<DeviceKind, int>, HostProduct::Copy> copies;  // one for each memory
  std::map<std::pair<DeviceKind, int>, ColdCopies> cold_copies;
  std::list<Contestant> contestants;
  std::vector<Json> failures;
  const auto fails = [&](const Backend& backend, const std::function<void()>& work) {
    note_backend(backend.name);
    try {
      work();
      return false;
    } catch (const Error& error) {
      backend.device->wait();  // throws if the GPU has faulted, which would fail the others too
      failures.push_back(
          failure_row(fmt::format("{} on {}", backend.name, shape.name()), error.what()));
      return true;
    }
  };
  for (const Backend& backend : backends) {
    listener.progress(shape.name(), 0.3 * static_cast<double>(contestants.size()) /
                                        static_cast<double>(backends.size()));
    const std::pair memory{backend.device->kind(), backend.options.device.index};
    if (!copies.contains(memory)) copies.emplace(memory, host.copy_to(*backend.device));
    ColdCopies* others =
        cold ? &cold_copies.try_emplace(memory, host, *backend.device).first->second : nullptr;
    fails(backend, [&] {
      contestants.emplace_back(backend, host, copies.at(memory), budget_seconds, others);
    });
  }
  for (int round = 0; round < kRounds; ++round) {
    listener.progress(shape.name(), 0.3 + 0.7 * round / kRounds);
    contestants.remove_if(
        [&](Contestant& c) { return fails(c.backend(), [&] { c.take_turn(round); }); });
  }
  // A user's kernel that remembers its result would have been right, and very fast, until now.
  if (std::ranges::any_of(contestants, &Contestant::adapted)) {
    const HostProduct other({.shape = shape, .seed = 1});
    contestants.remove_if(
        [&](Contestant& c) { return c.adapted() && fails(c.backend(), [&] { c.verify(other); }); });
  }
  std::vector<Json> rows(contestants.size());
  std::ranges::transform(contestants, rows.begin(),
                         [&](const Contestant& c) { return c.row(shape); });
  rows.insert(rows.end(), failures.begin(), failures.end());
  return rows;
}

}  // namespace mnisttrain
