#include "kernels/cpu/runtime/team.h"

#include <sched.h>

#include <system_error>

#include "support/error.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

// Within a step, waits are shorter than this. After it a waiting thread offers its core to others.
constexpr double kSpinSeconds = 50e-6;
constexpr double kAwakeSeconds = 2e-3;

// Returns whether `ready` came true within the time.
bool wait_for(const auto& ready, double seconds) {
  if (ready()) return true;
  const Stopwatch stopwatch;
  while (true) {
    for (int i = 0; i < 128; ++i) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    const double waited = stopwatch.seconds();
    if (waited > seconds) return false;
    if (waited > kSpinSeconds) std::this_thread::yield();
  }
}

// In a virtual machine, Linux often puts a waking thread on the caller's core, and leaves it there
// for a tenth of a second while other cores idle.
void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || ::sched_getcpu() != core || ::sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (::sched_setaffinity(0, sizeof others, &others) == 0)
    ::sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

Team::Team(int size) : seats_(size), callers_core_(::sched_getcpu()) {
  threads_.reserve(size);
  try {
    for (int part = 1; part < size; ++part) threads_.emplace_back([this, part] { serve(part); });
  } catch (const std::system_error& error) {
    close();
    fail(Status::kFailed, "cannot start {} threads: {}\nUse fewer with --threads", size,
         error.what());
  }
}

void Team::close() {
  closing_ = true;
  for (Seat& seat : seats_) {
    seat.asleep = 0;
    seat.asleep.notify_one();
  }
}

void Team::run(int parts, const void* body, Call call) {
  body_ = body;
  call_ = call;
  const std::uint64_t ticket = (ticket_ / kMaxSize + 1) * kMaxSize + parts;
  ticket_.store(ticket, std::memory_order_release);
  for (int part = 1; part < parts; ++part) {
    if (std::atomic<int>& asleep = seats_[part].asleep; asleep != 0) {
      callers_core_ = ::sched_getcpu();
      asleep = 0;
      asleep.notify_one();
    }
  }
  do_part(0);
  for (int part = 1; part < parts; ++part) __builtin_prefetch(&seats_[part].begun);
  for (int part = 1; part < parts; ++part) {
    if (do_part_unless_begun(part, ticket)) callers_core_ = ::sched_getcpu();
  }
  for (int part = 1; part < parts; ++part) {
    while (!wait_for([&] { return seats_[part].done == ticket; }, kAwakeSeconds)) continue;
  }
  if (!failed_) return;
  failed_ = false;
  std::rethrow_exception(failure_);
}

void Team::do_part(int part) noexcept {
  try {
    call_(body_, part);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

bool Team::do_part_unless_begun(int part, std::uint64_t ticket) {
  Seat& seat = seats_[part];
  std::uint64_t last = seat.begun;
  if (last >= ticket || !seat.begun.compare_exchange_strong(last, ticket)) return false;
  do_part(part);
  seat.done.store(ticket, std::memory_order_release);
  return true;
}

// A thread that falls asleep just as a job comes merely leaves its part to the caller.
void Team::serve(int part) {
  std::uint64_t seen = 0;
  const auto has_work = [&] {
    const std::uint64_t ticket = ticket_;
    if (ticket == seen || static_cast<int>(ticket % kMaxSize) <= part) return closing_.load();
    seen = ticket;
    return true;
  };
  while (!closing_) {
    leave_core(callers_core_);
    while (wait_for(has_work, kAwakeSeconds) && !closing_) {
      if (!do_part_unless_begun(part, seen)) leave_core(callers_core_);
    }
    seats_[part].asleep = 1;
    if (!closing_) seats_[part].asleep.wait(1);
  }
}

}  // namespace mnisttrain
