#include "kernels/check/diagnose.h"

#include <algorithm>
#include <set>

#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr double kShrinkSeconds = 1.5;
constexpr double kSmallFlops = 2e8;  // up to which a case is cheap to try again

class Investigation {
 public:
  Investigation(Subject& subject, const Failure& failure)
      : subject_(subject),
        traits_(subject.open().traits),
        trial_(failure.trial),
        first_(failure.seen),
        lesson_{.outcome = first_.outcome(), .smallest = first_} {}

  Lesson run(const std::vector<Shape>& shapes) {
    if (stack_overflows() || overruns_a_container(shapes) || needs_its_graph_off() ||
        threads_race())
      return lesson_;
    const bool repeatable = hangs() || reproduce();
    simplify();
    shrink();
    if (!repeatable) return lesson_;
    if (traits_.users && !hangs())
      lesson_.search = find_cure(subject_, {trial_, lesson_.smallest}, shapes);
    if (cure() && cure()->multiple > 1) period_ = cure()->multiple;
    const std::vector<Observation> wrong = study();
    const bool found = misaligned() || out_of_bounds(wrong) || changes_input() ||
                       has_pattern(wrong) || launch_refused() || varies() || low_precision() ||
                       large_sizes();
    for (const Observation& seen : wrong) {
      if (lesson_.map.empty()) lesson_.map = seen.pattern.map;
    }
    const bool by_chance = lesson_.diagnosis == "not_repeatable";
    if (by_chance) lesson_.map.clear();
    // Where chance, the threads or the values decide, a flag gets further only by luck.
    if (by_chance || !lesson_.holds.empty() || trial_.product.values != Values::kRandom)
      lesson_.search.partial.reset();
    if ((!cure() || !cure()->signature.empty()) && lesson_.holds.empty())
      lesson_.holds = where_it_is_right(found && lesson_.diagnosis != "out_of_bounds");
    return lesson_;
  }

 private:
  const std::optional<Cure>& cure() const { return lesson_.search.cure; }
  bool hangs() const { return first_.fault.kind == Fault::kTimedOut; }
  bool cheap() const { return lesson_.smallest.shape.flops() <= kSmallFlops; }
  int many_calls() const { return cheap() ? 10 : 2; }

  // The failed trial, with a change. A hang is given less time on a small product.
  Observation vary(const std::function<void(Trial&)>& change, bool anew = false) const {
    Trial trial = trial_;
    change(trial);
    if (hangs()) trial.timeout = 0.25 + trial.product.shape.flops() / 2e7;
    return subject_.run(trial, anew);
  }

  bool passes_on(const std::vector<Shape>& shapes) const {
    return std::ranges::all_of(
        shapes, [&](const Shape& s) { return vary([&](Trial& t) { t = t.resized(s); }).passed(); });
  }

  bool passes_with(const BackendOptions& options) const {
    Trial trial = trial_;
    trial.calls = std::max(trial.calls, many_calls());
    return subject_.with(options).run(trial).passed();
  }

  bool conclude(const std::string& diagnosis, const std::string& cause) {
    lesson_.diagnosis = diagnosis;
    lesson_.cause = cause;
    return true;
  }

  // Outside a worker, what counts as a crash is a Python function's exception.
  bool stack_overflows() {
    if (!can_fork() || first_.fault.kind != Fault::kCrashed ||
        subject_.entry().device != DeviceKind::kCpu || vary([](Trial&) {}, true).passed() ||
        !vary([](Trial& t) { t.large_stack = true; }, true).passed())
      return false;
    return conclude("stack_overflow",
                    "It is right with a larger stack, so a local array or a recursion is too large "
                    "for the usual 8 MiB. Take large buffers from the heap.");
  }

  // A vector has no guard page, so an overrun shows later, if at all. The library can check for
  // one.
  bool overruns_a_container(const std::vector<Shape>& shapes) {
    if (!traits_.can.objects || hangs()) return false;
    BackendOptions options = subject_.options();
    const Facts& facts = subject_.open().facts;
    options.gemm.cflags =
        (facts.contains("cflags") ? facts.at("cflags") : "") + " -D_GLIBCXX_ASSERTIONS";
    const Trial small{{{3, 3, 3}}};
    const Observation checked = subject_.with(options).run(small);
    if (!checked.fault.fatal() || subject_.run(small, true).failure == checked.failure)
      return false;
    lesson_.smallest = checked;
    lesson_.search.cure = find_cure(subject_, {trial_, first_}, shapes).cure;
    return conclude("out_of_bounds", "An index goes past the end of a vector.");
  }

  // A user's kernel runs from a graph from its second call on.
  bool needs_its_graph_off() {
    BackendOptions options = subject_.options();
    options.device.graph = false;
    if (!traits_.users || subject_.entry().device != DeviceKind::kCuda || first_.failed_call == 0 ||
        !trial_.fresh || !cheap() || !passes_with(options) || passes_with(subject_.options()))
      return false;
    return conclude(
        "not_repeatable",
        "It is right without a CUDA graph, and wrong when it is replayed from one. Some "
        "of its work is on another stream, or on the host; --no-graph trains with it.");
  }

  // Unlike most bugs, a race goes away on one thread.
  bool threads_race() {
    BackendOptions options = subject_.options();
    options.device.threads = 1;
    if (!traits_.openmp || hangs() || subject_.options().device.threads == 1 ||
        !passes_with(options))
      return false;
    lesson_.holds = "It is right on one thread.";
    Trial repeated = trial_;
    repeated.calls = many_calls();
    repeated.fresh = false;
    const bool varies = subject_.run(repeated).variation > 1e-4;
    if (!varies && !traits_.shares_no_work && !subject_.options().gemm.unoptimised) return false;
    lesson_.holds.clear();
    return conclude(
        "not_repeatable",
        traits_.shares_no_work
            ? "It is right on one thread. Its parallel region has no `omp for`, so "
              "every thread does all the work, and they write the same cells."
            : "It is right on one thread, so its threads race. They may add to the same "
              "cell of C, or share a variable that is declared outside the loop.");
  }

  // Returns whether the failure comes back at once, in this process and in a new one.
  bool reproduce() {
    if (trial_.calls == 1 || first_.failed_call == 0) {
      const auto once = [](Trial& t) { t.calls = 1; };
      if (!vary(once).passed() && !vary(once).passed() && !vary(once, true).passed()) {
        trial_.calls = 1;
        return true;
      }
    }
    trial_.calls = std::max(trial_.calls, many_calls());
    const bool by_chance = !vary([](Trial& t) { t.fresh = false; }, true).passed();
    const bool remembers =
        !by_chance && vary([](Trial& t) { t.fresh = true; }, true).failed_call > 0;
    trial_.fresh = !by_chance;
    conclude("not_repeatable",
             remembers ? "It is right the first time, and wrong when the same memory holds new "
                         "values: it keeps something from an earlier call."
                       : "The same product is sometimes right and sometimes not, so its result "
                         "depends on chance or on earlier calls.");
    return false;
  }

  // Takes the change if the kernel still fails in the same way.
  bool keep_if_failing(const std::function<void(Trial&)>& change) {
    if (hangs() && !cheap()) return false;
    const Observation seen = vary(change);
    if (seen.outcome() != lesson_.smallest.outcome()) return false;
    change(trial_);
    lesson_.smallest = seen;
    return true;
  }

  void simplify() {
    const GemmCase& c = trial_.product;
    if (c.values != Values::kRandom)
      keep_if_failing([](Trial& t) { t.product.values = Values::kRandom; });
    if (c.stale_c) keep_if_failing([](Trial& t) { t.product.stale_c = false; });
    if (c.layout != Layout::kDense)
      keep_if_failing([](Trial& t) { t.product.layout = Layout::kDense; });
    if (c.alpha != 1 || c.beta != 0)
      keep_if_failing([](Trial& t) { t.product.alpha = 1, t.product.beta = 0; });
    if (c.shape.op() != "NN")
      keep_if_failing(
          [](Trial& t) { t.product.shape.transpose_a = t.product.shape.transpose_b = false; });
  }

  // Each size in turn becomes the least that still fails, of those next to a power of two.
  void shrink() {
    const Stopwatch stopwatch;
    for (bool smaller = traits_.can.fixed.m == 0; smaller;) {
      smaller = false;
      for (int Shape::*size : {&Shape::m, &Shape::n, &Shape::k}) {
        for (int value = 1;
             value < trial_.product.shape.*size && stopwatch.seconds() < kShrinkSeconds;
             value = value < 9 || value % 2 == 0 ? value + 1 : 2 * value - 2)
          smaller |= keep_if_failing([&](Trial& t) { t.product.shape.*size = value; });
      }
    }
  }

  // Shapes with one size at a time off a multiple of the period.
  std::vector<Shape> ragged() const {
    if (period_ == 0) return {};
    const int whole = period_ * (period_ < 16 ? 2 : 1), more = whole + std::min(3, period_ - 1);
    return {{more, whole, whole}, {whole, more, whole}, {whole, whole, more}};
  }

  // Wrong results to look at: off the period, and then with odd sizes.
  std::vector<Observation> study() const {
    std::vector<Shape> shapes = ragged();
    shapes.insert(shapes.end(), {{7, 19, 11}, {7, 11, 19}, {37, 41, 35}, trial_.product.shape});
    if (traits_.can.fixed.m > 0) shapes = {{1, 1, 1}};  // which becomes its own size
    std::vector<Observation> wrong;
    for (const Shape& shape : shapes) {
      // Several bugs look alike on a tiny product, so that counts only if no other is wrong.
      if (hangs() || (&shape == &shapes.back() && !wrong.empty())) break;
      if (shape.flops() > kSmallFlops || shape.flops() == 0) continue;
      const Observation seen = vary([&](Trial& t) {
        t = t.resized(shape);
        t.study = t.product.stale_c = true;
        t.product.guarded = 0;
      });
      if (seen.fault.fatal()) break;
      if (!seen.passed() && seen.fault.kind != Fault::kLaunchRefused) wrong.push_back(seen);
    }
    return wrong;
  }

  bool misaligned() {
    const bool certain = subject_.entry().device == DeviceKind::kCuda;
    return lesson_.smallest.fault.kind == Fault::kMisaligned &&
           (certain || passes_on({{64, 64, 64}, {128, 192, 64}})) &&
           conclude("misaligned",
                    "It loads or stores a vector at an address that is no multiple of the vector's "
                    "size. Only a matrix's first row is sure to start at one.");
  }

  // A matrix is overrun if its guard makes a difference: a page that faults, or NaN for zeros.
  std::set<std::string> overruns(const Shape& shape) const {
    const auto guarding = [&](unsigned mask) {
      return vary([&](Trial& t) {
        t = t.resized(shape);
        t.product.guarded = mask;
        t.product.stale_c = true;
      });
    };
    const Observation loose = guarding(0);
    if (loose.fault.fatal()) return {};
    std::set<std::string> found;
    for (const int which : {0, 1}) {
      const Observation seen = guarding(1U << (traits_.can.column_major ? 1 - which : which));
      if (seen.fault.fatal() || (seen.has_nan && !loose.has_nan))
        found.insert(fmt::format("reads outside {}", "AB"[which]));
    }
    if (loose.fault.kind == Fault::kWroteOutside)
      found.insert("writes outside C");
    else if (guarding(4).fault.fatal())
      found.insert("reaches outside C");
    return found;
  }

  bool out_of_bounds(const std::vector<Observation>& wrong) {
    if (lesson_.smallest.fault.kind == Fault::kBadAddress)
      return conclude("out_of_bounds",
                      "It reads or writes memory that belongs to none of its matrices.");
    if (hangs() || !cheap()) return false;
    std::set<std::string> found = overruns(trial_.product.shape);
    for (std::size_t i = 0; i < std::min<std::size_t>(wrong.size(), 2); ++i)
      found.merge(overruns(wrong[i].shape));
    if (found.empty()) return false;
    if (found.contains("writes outside C")) found.erase("reaches outside C");
    lesson_.outcome = "wrong";
    return conclude("out_of_bounds",
                    fmt::format("It {}: a loop or an index goes past the end of a matrix.{}",
                                join_in_prose({found.begin(), found.end()}),
                                lesson_.smallest.fault.fatal()
                                    ? " The crash is from a guard page that the check put there."
                                    : ""));
  }

  bool changes_input() {
    const Fault& fault = lesson_.smallest.fault;
    return fault.kind == Fault::kChangedInput &&
           conclude("changes_input",
                    fmt::format("It writes to {}, which training needs again.",
                                (fault.operand == 'A') != traits_.can.column_major ? 'A' : 'B'));
  }

  bool has_pattern(const std::vector<Observation>& wrong) {
    const auto seen = std::ranges::find_if(
        wrong, [](const Observation& o) { return !o.pattern.diagnosis.empty(); });
    if (seen == wrong.end() || lesson_.outcome != "wrong") return false;
    const auto& [diagnosis, cause, map] = seen->pattern;
    lesson_.map = map;
    const std::map<std::string, const char*> parts{
        {"missing_k", "terms"}, {"missing_rows", "rows"}, {"missing_columns", "columns"}};
    const Shape sizes{seen->shape.m, seen->shape.n, seen->shape.k};
    if (!parts.contains(diagnosis) || std::ranges::count(ragged(), sizes) == 0)
      return conclude(diagnosis, cause);
    return conclude(diagnosis, fmt::format("{} It leaves out the {} past the last multiple of {}.",
                                           cause, parts.at(diagnosis), period_));
  }

  bool launch_refused() {
    return lesson_.smallest.fault.kind == Fault::kLaunchRefused &&
           conclude("launch_refused", "The kernel never ran.");
  }

  bool varies() {
    const auto repeat = [&](Trial& t) {
      t.calls = many_calls();
      t.fresh = false;
    };
    return lesson_.outcome == "wrong" && vary(repeat).variation > 1e-4 &&
           conclude("not_repeatable",
                    "The same product gives different results: threads race, or a variable is read "
                    "before it is set.");
  }

  bool low_precision() {
    return cure() && cure()->precision != Precision::kFp32 &&
           conclude("low_precision",
                    "It is nearly right, but rounds more than float32 does, as tensor cores and "
                    "16-bit types do.");
  }

  bool large_sizes() {
    const Shape& s = trial_.product.shape;
    if (hangs() || traits_.can.fixed.m > 0 || (cheap() && std::max({s.m, s.n, s.k}) <= 1024) ||
        trial_.product.stale_c ||
        !passes_on({{std::min(s.m, 256), std::min(s.n, 256), std::min(s.k, 256)}}))
      return false;
    lesson_.holds = "It is right on the same product cut down to sizes of at most 256.";
    if (lesson_.outcome == "wrong" &&
        vary([](Trial& t) { t.lenience = Precision::kTf32; }).passed())
      return conclude("large_sizes", "On large products it is nearly right, but rounds too much.");
    // The same product with just few enough rows for an int to count its multiply-adds.
    const int rows = static_cast<int>(std::min<double>(s.m, INT32_MAX / (1.0 * s.n * s.k)));
    const bool overflows = rows < s.m && rows > 0 && passes_on({{rows, s.n, s.k}}) &&
                           !passes_on({{rows + 1, s.n, s.k}});
    return conclude("large_sizes", overflows ? "It fails once m·n·k reaches 2³¹: an int overflows."
                                             : "It fails only on large products.");
  }

  std::string where_it_is_right(bool diagnosed) const {
    const GemmCase& c = trial_.product;
    if (!trial_.plain()) return "It is right on this shape with dense rows, alpha 1 and beta 0.";
    if (c.stale_c) return "It is right when C starts as NaN, and not when it starts with numbers.";
    if (c.values == Values::kTiny || c.values == Values::kScaled || c.values == Values::kWideRange)
      return "It is right on values near 1, and not on very small or very large ones.";
    const int n = std::max({first_.shape.m, first_.shape.n, first_.shape.k});
    if (diagnosed || n > 256 || traits_.can.square || traits_.can.fixed.m > 0 ||
        !passes_on({{n, n, n}, {3, 3, 3}, {17, 17, 17}, {64, 64, 64}}))
      return "";
    return "It was right whenever the three sizes were equal, so one may stand in another's place.";
  }

  Subject& subject_;
  KernelTraits traits_;
  Trial trial_;  // the simplest that is known to fail
  Observation first_;
  int period_ = 0;  // it needs all sizes to be multiples of this
  Lesson lesson_;
};

}  // namespace

Lesson diagnose(Subject& subject, const Failure& failure, const std::vector<Shape>& shapes) {
  return Investigation(subject, failure).run(shapes);
}

}  // namespace mnisttrain
