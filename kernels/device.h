// A place to compute: its memory, its queue of work, its timer and its non-GEMM operations.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/gemm.h"
#include "kernels/operations.h"

namespace mnisttrain {

enum class DeviceKind { kCpu, kCuda };

inline const char* name_of(DeviceKind kind) { return kind == DeviceKind::kCpu ? "cpu" : "cuda"; }

struct DeviceOptions {
  int threads = 1;    // CPU
  int index = 0;      // which GPU
  bool graph = true;  // whether a GPU's `record` captures a CUDA graph
};

// The roofs of a roofline chart.
struct Ceilings {
  double flops_per_second;  // float32 multiply-adds on registers
  double bytes_per_second;  // read plus written, in a copy too large for the caches
};

// Calls that queue work on a device.
using Work = std::function<void()>;

// Thrown by work that finds itself being recorded, and cannot be. It is then repeated as it is.
struct NotRecordable {
  std::string reason;
};

// Work runs in the order it was queued. A CPU does it on the spot; a GPU may do it later.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceKind kind() const = 0;
  virtual Facts facts() const = 0;  // "device" is the processor's name
  virtual GemmSetup gemm_setup() const = 0;
  virtual Operations& operations() = 0;

  virtual std::size_t free_bytes() const = 0;
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;  // aligned to 64 bytes or more
  virtual void zero(void* data, std::size_t bytes) = 0;

  // In any direction. Host memory may be reused, or read, as soon as this returns.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  // Host bytes where the device can read them. A CPU does not copy, so they must stay alive.
  virtual std::shared_ptr<const void> mirror(std::span<const std::byte> bytes) = 0;

  // The same work in the form that is cheapest to repeat. Its arguments may be frozen.
  virtual Work record(Work work) = 0;

  // Queues work as a call of it would. Within `record`, `beside` lets it run at the same time as
  // the work that was last queued in this way, so neither may write what the other uses.
  virtual void queue(const Work& work, bool /*beside*/) { work(); }

  // Does the work, and returns how long it kept the device busy.
  virtual double seconds(const Work& work) = 0;

  virtual void wait() = 0;

  virtual Ceilings measure_ceilings() = 0;

  // For a profiler's timeline; use Phase.
  virtual void begin_phase(const char* /*name*/) {}
  virtual void end_phase() {}

  // For a caller that hands out views which may outlive a Buffer: the memory that holds `data`.
  std::shared_ptr<void> owner_of(const void* data) const {
    const auto after = owners_.upper_bound(data);
    return after == owners_.begin() ? nullptr : std::prev(after)->second.lock();
  }

  void add_owner(const std::shared_ptr<void>& memory) {
    std::erase_if(owners_, [](const auto& owner) { return owner.second.expired(); });
    owners_[memory.get()] = memory;
  }

 private:
  std::map<const void*, std::weak_ptr<void>> owners_;
};

// Names the work queued while it lives, as an NVTX range on a GPU.
class Phase {
 public:
  Phase(Device& device, const char* name) : device_(device) { device.begin_phase(name); }
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase() { device_.end_phase(); }

 private:
  Device& device_;
};

std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options);
std::unique_ptr<Device> open_cuda_device(const DeviceOptions& options);  // or Status::kUnavailable

inline std::unique_ptr<Device> open_device(DeviceKind kind, const DeviceOptions& options) {
  return kind == DeviceKind::kCpu ? open_cpu_device(options) : open_cuda_device(options);
}

// An array in a device's memory, which starts as zeros.
template <class T>
class Buffer {
 public:
  Buffer(Device& device, std::size_t size)
      : device_(&device), size_(size), memory_(device.allocate(size * sizeof(T))) {
    device.add_owner(memory_);
    zero();
  }
  Buffer(Device& device, std::span<const T> values) : Buffer(device, values.size()) {
    upload(values);
  }
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;

  T* data() const { return static_cast<T*>(memory_.get()); }
  std::size_t size() const { return size_; }

  void zero() { device_->zero(data(), size_ * sizeof(T)); }

  // Fills the start of the buffer, from host or device memory.
  void upload(std::span<const T> values) {
    device_->copy(data(), values.data(), values.size_bytes());
  }

  std::vector<T> download() const {
    std::vector<T> values(size_);
    device_->copy(values.data(), data(), size_ * sizeof(T));
    return values;
  }

 private:
  Device* device_;
  std::size_t size_;
  std::shared_ptr<void> memory_;
};

}  // namespace mnisttrain
