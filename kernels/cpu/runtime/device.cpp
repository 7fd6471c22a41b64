#include "kernels/device.h"

#include <cstring>

#include "kernels/ceilings.h"
#include "kernels/cpu/runtime/memory.h"
#include "kernels/cpu/runtime/operations.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads)
      : team_(std::make_unique<Team>(threads)), operations_(make_cpu_operations(*team_)) {}

  DeviceKind kind() const override { return DeviceKind::kCpu; }
  Facts facts() const override { return {{"device", cpu_name()}}; }
  GemmSetup gemm_setup() const override { return {.threads = team_->size(), .team = team_.get()}; }
  Operations& operations() override { return *operations_; }

  std::size_t free_bytes() const override { return free_memory_bytes(); }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    return allocate_aligned<std::byte>(bytes);
  }

  void zero(void* data, std::size_t bytes) override { std::memset(data, 0, bytes); }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  std::shared_ptr<const void> mirror(std::span<const std::byte> bytes) override {
    move_to_huge_pages(bytes);
    return {bytes.data(), [](const void*) {}};
  }

  Work record(Work work) override { return work; }

  double seconds(const Work& work) override {
    const Stopwatch stopwatch;
    work();
    return stopwatch.seconds();
  }

  void wait() override {}

  Ceilings measure_ceilings() override { return measure_cpu_ceilings(*this); }

 private:
  std::unique_ptr<Team> team_;
  std::unique_ptr<Operations> operations_;
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options.threads);
}

}  // namespace mnisttrain
