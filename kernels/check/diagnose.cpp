#include "kernels/check/diagnose.h"

#include <algorithm>
#include <set>

#include "support/arithmetic.h"
#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr double kSearchSeconds = 1.5;  // for shrinking, and twice that for the period
constexpr double kSmallFlops = 2e8;     // up to which a case is cheap to try again

class Doctor {
 public:
  Doctor(const Probe& probe, const Trial& failed, const Observation& seen, bool mirrored)
      : probe_(probe),
        trial_(failed),
        first_(seen),
        mirrored_(mirrored),
        lesson_{.outcome = seen.outcome, .smallest = seen} {}

  Lesson run() {
    if (lesson_.outcome != "timed_out") reproduce();
    simplify();
    shrink();
    if (lesson_.diagnosis == "not_repeatable") return lesson_;
    find_period();
    const std::vector<Observation> wrong = study();
    const bool found = out_of_bounds(wrong) || changes_input() || has_pattern(wrong) || varies() ||
                       low_precision(wrong) || large_sizes();
    for (const Observation& seen : wrong) {
      if (lesson_.map.empty()) lesson_.map = seen.pattern.map;
    }
    if (period_ > 0) {
      lesson_.holds = fmt::format(
          "It was right whenever all sizes were multiples of {0}, so --pad {0} lets it run as it "
          "is.",
          period_);
    } else if (!trial_.plain()) {
      lesson_.holds = "It is right on this shape with dense rows, alpha 1 and beta 0.";
    } else if (const int n = std::max({first_.shape.m, first_.shape.n, first_.shape.k});
               !found && n <= 256 &&
               passes_on({{n, n, n}, {3, 3, 3}, {17, 17, 17}, {64, 64, 64}})) {
      lesson_.holds =
          "It was right whenever the three sizes were equal, so one may stand in another's place.";
    }
    return lesson_;
  }

 private:
  // The failed trial, with a change. A hang is given less time on a small product.
  Observation vary(const std::function<void(Trial&)>& change, bool anew = false) const {
    Trial trial = trial_;
    change(trial);
    if (first_.outcome == "timed_out") trial.timeout = 0.25 + trial.product.shape.flops() / 2e7;
    return probe_(trial, anew);
  }

  static void resize(Trial& trial, const Shape& sizes) {
    Shape& shape = trial.product.shape;
    shape = {sizes.m, sizes.n, sizes.k, shape.transpose_a, shape.transpose_b};
  }

  bool passes_on(const std::vector<Shape>& shapes) const {
    return std::ranges::all_of(
        shapes, [&](const Shape& s) { return vary([&](Trial& t) { resize(t, s); }).passed(); });
  }

  bool conclude(const char* diagnosis, const std::string& cause) {
    lesson_.diagnosis = diagnosis, lesson_.cause = cause;
    return true;
  }

  // Takes the change if the kernel still fails in the same way.
  bool keep_if_failing(const std::function<void(Trial&)>& change) {
    if (first_.outcome == "timed_out" && trial_.product.shape.flops() > kSmallFlops) return false;
    const Observation seen = vary(change);
    if (seen.outcome != lesson_.smallest.outcome) return false;
    change(trial_);
    lesson_.smallest = seen;
    return true;
  }

  // A failure that does not come back in a first call depends on chance, or on earlier calls.
  void reproduce() {
    if (!vary([](Trial& t) { t.calls = 1; }, true).passed()) {
      trial_.calls = 1;
      return;
    }
    trial_.calls = trial_.product.shape.flops() > kSmallFlops ? 2 : 10;
    const bool by_chance = !vary([](Trial& t) { t.fresh = false; }, true).passed();
    const bool remembers =
        !by_chance && vary([](Trial& t) { t.fresh = true; }, true).failed_call == 1;
    trial_.fresh = !by_chance;
    conclude("not_repeatable", remembers
                                   ? "It is right the first time, and wrong when the same memory "
                                     "holds new values: it keeps something from an earlier call."
                                   : "The same product is sometimes right and sometimes not: "
                                     "threads race, or something is left from an earlier call.");
  }

  void simplify() {
    const GemmCase& c = trial_.product;
    if (c.values != Values::kRandom)
      keep_if_failing([](Trial& t) { t.product.values = Values::kRandom; });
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
    for (bool smaller = true; smaller;) {
      smaller = false;
      for (int Shape::*size : {&Shape::m, &Shape::n, &Shape::k}) {
        const int now = trial_.product.shape.*size;
        for (int value = 1; value < now && stopwatch.seconds() < kSearchSeconds;
             value = value < 9 || value % 2 == 0 ? value + 1 : 2 * value - 2) {
          if (keep_if_failing([&](Trial& t) { t.product.shape.*size = value; }))
            smaller = true, value = now;
        }
      }
    }
  }

  // Shapes with one size at a time off a multiple of p.
  static std::vector<Shape> ragged(int p) {
    const int whole = p * (p < 16 ? 2 : 1), more = whole + std::min(3, p - 1);
    return {{more, whole, whole}, {whole, more, whole}, {whole, whole, more}};
  }

  void find_period() {
    const Stopwatch stopwatch;
    const Shape& s = first_.shape;
    for (const int p : {2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128}) {
      if (s.flops() > kSmallFlops || stopwatch.seconds() > 2 * kSearchSeconds) return;
      if (!passes_on({{round_up(s.m, p), round_up(s.n, p), round_up(s.k, p)},
                      {p, 3 * p, 5 * p},
                      {5 * p, p, 3 * p},
                      {3 * p, 5 * p, p}}))
        continue;
      period_ = passes_on(ragged(p)) ? 0 : p;
      return;
    }
  }

  // Wrong results to look at: off the period, and then with odd sizes.
  std::vector<Observation> study() const {
    std::vector<Shape> shapes = period_ > 0 ? ragged(period_) : std::vector<Shape>();
    shapes.insert(shapes.end(), {{7, 19, 11}, {7, 11, 19}, {37, 41, 35}, trial_.product.shape});
    std::vector<Observation> wrong;
    for (const Shape& shape : shapes) {
      if (shape.flops() > kSmallFlops || shape.flops() == 0 || first_.outcome == "timed_out")
        continue;
      const Observation seen = vary([&](Trial& t) {
        resize(t, shape), t.study = t.product.stale_c = true, t.product.guarded = 0;
      });
      // Several bugs look alike on a tiny product, so that counts only if no other is wrong.
      if (&shape == &shapes.back() && !wrong.empty()) break;
      if (seen.outcome == "wrong")
        wrong.push_back(seen);
      else if (!seen.passed())
        break;
    }
    return wrong;
  }

  // A matrix is overrun if its guard makes a difference: a page that faults, or NaN for zeros.
  bool out_of_bounds(const std::vector<Observation>& wrong) {
    std::string& failure = lesson_.smallest.failure;
    if (failure.find("illegal memory access") != std::string::npos)
      return conclude("out_of_bounds",
                      "It reads or writes memory that belongs to none of its matrices.");
    if (first_.outcome == "timed_out" || trial_.product.shape.flops() > kSmallFlops) return false;
    std::set<std::string> deeds;
    for (const Shape& shape :
         {trial_.product.shape, wrong.empty() ? trial_.product.shape : wrong[0].shape,
          wrong.size() < 2 ? trial_.product.shape : wrong[1].shape}) {
      const auto guarding = [&](unsigned mask) {
        return vary([&](Trial& t) {
          resize(t, shape), t.product.guarded = mask, t.product.stale_c = true;
        });
      };
      const Observation loose = guarding(0);
      if (loose.outcome == "crashed") return false;
      for (const int which : {0, 1}) {
        const Observation seen = guarding(1U << (mirrored_ ? 1 - which : which));
        if (seen.outcome == "crashed" || (seen.has_nan && !loose.has_nan))
          deeds.insert(fmt::format("reads outside {}", "AB"[which]));
      }
      if (loose.failure.ends_with("outside C"))
        deeds.insert("writes outside C");
      else if (guarding(4).outcome == "crashed")
        deeds.insert("reaches outside C");
    }
    if (deeds.empty()) return false;
    if (lesson_.outcome == "crashed")
      failure = "it touched a guard page" + failure.substr(failure.find(')') + 1);
    lesson_.outcome = "wrong";
    return conclude("out_of_bounds",
                    fmt::format("It {}: a loop or an index goes past the end of a matrix.",
                                join_in_prose({deeds.begin(), deeds.end()})));
  }

  bool changes_input() {
    const std::string& failure = lesson_.smallest.failure;
    return failure.starts_with("it changed") &&
           conclude("changes_input", fmt::format("It writes to {}, which training needs again.",
                                                 failure.ends_with('A') != mirrored_ ? 'A' : 'B'));
  }

  bool has_pattern(const std::vector<Observation>& wrong) {
    const auto seen = std::ranges::find_if(
        wrong, [](const Observation& o) { return !o.pattern.diagnosis.empty(); });
    if (seen == wrong.end() || lesson_.outcome != "wrong") return false;
    const auto& [diagnosis, cause, map] = seen->pattern;
    lesson_.map = map;
    if (diagnosis == "adds_to_c")
      lesson_.holds =
          "It is right if C starts as zeros. If that is meant, say so with --adds-to-c.";
    const bool tail = period_ > 0 &&
                      std::ranges::count(ragged(period_),
                                         Shape{seen->shape.m, seen->shape.n, seen->shape.k}) > 0 &&
                      diagnosis.starts_with("missing_");
    return conclude(
        diagnosis.c_str(),
        tail ? fmt::format("{} It leaves out the {} past the last multiple of {}.", cause,
                           diagnosis == "missing_k" ? "terms" : diagnosis.substr(8), period_)
             : cause);
  }

  bool varies() {
    return lesson_.outcome == "wrong" &&
           vary([](Trial& t) {
             t.calls = t.product.shape.flops() > kSmallFlops ? 2 : 10, t.fresh = false;
           }).variation > 1e-4 &&
           conclude("not_repeatable",
                    "The same product gives different results: threads race, or a variable is read "
                    "before it is set.");
  }

  bool low_precision(std::vector<Observation> wrong) {
    wrong.push_back(first_);
    for (const Precision precision : {Precision::kTf32, Precision::kBf16}) {
      const auto passes = [&](const Observation& o) {
        return vary([&](Trial& t) { resize(t, o.shape), t.lenience = precision; }).passed();
      };
      if (lesson_.outcome != "wrong" || !std::ranges::all_of(wrong, passes)) continue;
      lesson_.holds = fmt::format("It meets the bounds of --precision {}.", name_of(precision));
      return conclude("low_precision",
                      "It is nearly right, but keeps fewer bits than float32 has, as tensor cores "
                      "and 16-bit types do.");
    }
    return false;
  }

  bool large_sizes() {
    const Shape& s = trial_.product.shape;
    if (first_.outcome == "timed_out" ||
        (s.flops() < kSmallFlops && std::max({s.m, s.n, s.k}) <= 1024))
      return false;
    if (!passes_on({{std::min(s.m, 256), std::min(s.n, 256), std::min(s.k, 256)}})) return false;
    lesson_.holds = "It is right on the same product cut down to sizes of at most 256.";
    return conclude(
        "large_sizes",
        "It fails only on large products: an int overflows, or a buffer or a grid is too small.");
  }

  const Probe& probe_;
  Trial trial_;  // the simplest that is known to fail
  Observation first_;
  bool mirrored_;
  int period_ = 0;  // it is right if all sizes are multiples of this, and not otherwise
  Lesson lesson_;
};

}  // namespace

Lesson diagnose(const Probe& probe, const Trial& failed, const Observation& seen, bool mirrored) {
  return Doctor(probe, failed, seen, mirrored).run();
}

}  // namespace mnisttrain
