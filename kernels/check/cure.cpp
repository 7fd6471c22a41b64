#include "kernels/check/cure.h"

#include <algorithm>

#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr double kCpuSeconds = 12, kGpuSeconds = 40;  // after which no further cure is tried

constexpr double kLargeFlops = 2e8;  // of a failure that is slow to try again

// Tries cures on a few products, which it pads and clears itself, so that one worker serves all.
class Rehearsal {
 public:
  Rehearsal(Subject& subject, const Failure& failure) : subject_(subject), failure_(failure) {}

  bool passes(const Cure& cure) const {
    const Abilities padding{.multiple = cure.multiple};
    const int p = cure.multiple == 0 ? 16 : std::max(cure.multiple, 1);
    Trial trial = failure_.trial;
    trial.lenience = cure.precision;
    trial.product.zero_c = cure.zero_c;
    if (failure_.seen.fault.kind == Fault::kTimedOut) trial.timeout = 0.5;
    Trial simple = trial;
    simple.product = {.zero_c = cure.zero_c};
    simple.calls = 1;
    const auto padded = [&](const Shape& s) { return padding.native(s); };
    return subject_.passes(simple, {padded({p, p, p}), padded({p, 2 * p, 3 * p}),
                                    padded({3 * p, p, 2 * p}), padded({37, 41, 35})}) &&
           subject_.passes(trial, {padded(failure_.seen.shape)});
  }

  // Takes back what it does not need.
  Cure least(Cure cure) const {
    if (cure.zero_c && passes({cure.multiple, false, cure.precision})) cure.zero_c = false;
    for (const Precision precision : {Precision::kFp32, Precision::kTf32}) {
      if (precision < cure.precision && passes({cure.multiple, cure.zero_c, precision}))
        cure.precision = precision;
    }
    return cure;
  }

 private:
  Subject& subject_;
  const Failure& failure_;
};

struct Deadline {
  double seconds;
  Stopwatch stopwatch{};

  double share_gone() const { return stopwatch.seconds() / seconds; }
  bool over() const { return share_gone() >= 1; }
};

std::vector<int> multiples_to_try(const Abilities& can, const Shape& failing) {
  std::vector<int> multiples{1,  2,  3,  4,  0,  5,  6,  8,   10,  12,
                             16, 20, 24, 32, 48, 64, 96, 128, 192, 256};
  if (failing.flops() > kLargeFlops) multiples = {1, 16, 128};
  std::erase_if(multiples, [&](int p) {
    return p != 1 && (can.fixed.m > 0 || can.multiple == 0 || p % can.multiple != 0);
  });
  return multiples;
}

// A cure that the whole check refutes leaves another failure, which the next must cure too.
CureSearch search(Subject& subject, Failure failure, const std::vector<Shape>& shapes,
                  const Deadline& deadline) {
  const std::vector<int> multiples =
      multiples_to_try(subject.open().traits.can, failure.seen.shape);
  CureSearch found;
  Cure needed;
  for (auto multiple = multiples.begin(); multiple != multiples.end() && !deadline.over();) {
    subject.listener().progress("looking for flags that help", deadline.share_gone());
    const Rehearsal rehearsal(subject, failure);
    const Cure most{*multiple, true, Precision::kBf16};
    Cure cure = rehearsal.passes(most) ? rehearsal.least(most) : needed;
    cure.zero_c |= needed.zero_c;
    cure.precision = std::max(cure.precision, needed.precision);
    if (cure.flags() == needed.flags()) {
      ++multiple;
      continue;
    }
    Subject cured = subject.with(cure.applied_to(subject.options()));
    const std::optional<Failure> next = run_table(cured, shapes, true).failure;
    if (!next) return {cure};
    if (!found.partial) found.partial = {cure, *next};
    failure = *next;
    needed = cure;
  }
  return found;
}

}  // namespace

BackendOptions Cure::applied_to(BackendOptions options) const {
  if (multiple != 1) options.gemm.pad = multiple == 0 ? "pow2" : std::to_string(multiple);
  if (!signature.empty()) options.gemm.signature = signature;
  options.gemm.adds_to_c |= zero_c;
  options.gemm.precision = std::max(options.gemm.precision, precision);
  return options;
}

std::vector<std::string> Cure::flags() const {
  std::vector<std::string> flags;
  if (!signature.empty()) flags.push_back("--signature " + signature);
  if (multiple != 1) flags.push_back("--pad " + applied_to({}).gemm.pad);
  if (zero_c) flags.emplace_back("--adds-to-c");
  if (precision != Precision::kFp32)
    flags.push_back(fmt::format("--precision {}", name_of(precision)));
  return flags;
}

CureSearch find_cure(Subject& subject, const Failure& failure, const std::vector<Shape>& shapes) {
  const Deadline deadline{subject.entry().device == DeviceKind::kCpu ? kCpuSeconds : kGpuSeconds};
  const std::vector<std::string>& signatures = subject.open().traits.other_signatures;
  CureSearch found = search(subject, failure, shapes, deadline);
  for (auto signature = signatures.begin();
       signature != signatures.end() && !found.cure && !deadline.over(); ++signature) {
    Subject other = subject.with(Cure{.signature = *signature}.applied_to(subject.options()));
    const std::optional<Failure> next = run_table(other, shapes, true).failure;
    found.cure = next ? search(other, *next, shapes, deadline).cure : Cure();
    if (found.cure) found.cure->signature = *signature;
  }
  return found;
}

}  // namespace mnisttrain
