add_layer(experiments bench.cpp bench/contestant.cpp bench/operands.cpp bench/workers.cpp
          explain/explain.cpp explain/gpu_counts.cpp explain/hot_loop.cpp explain/limits.cpp
          explain/ptx.cpp explain/sampler.cpp explain/wording.cpp
          configs.cpp row_check.cpp rows.cpp shapes.cpp sweep/folder_lock.cpp sweep/hand_ins.cpp
          sweep/kernel_checks.cpp
          sweep/manifest.cpp sweep/sweep.cpp sweep/sweep_plan.cpp sweep/timed_run.cpp ../released/isolate.cpp
          ../released/row_charts.cpp report/bar_chart.cpp report/charts.cpp report/document.cpp
          report/frame.cpp report/svg.cpp report/answer.cpp report/csv.cpp report/curves.cpp
          report/glossary.cpp report/leaderboard.cpp report/naming.cpp report/products.cpp
          report/race.cpp report/report.cpp report/results.cpp report/roofline.cpp
          report/grades.cpp report/standings.cpp report/training.cpp)
target_link_libraries(mnisttrain_experiments PUBLIC mnisttrain_models)

file(GLOB configs CONFIGURE_DEPENDS configs/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configs})
foreach(config IN LISTS configs)
  cmake_path(GET config STEM name)
  file(READ ${config} text)
  string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT ready_configs.h @ONLY CONTENT [[
// Generated from the files of experiments/configs/.
#pragma once

namespace mnisttrain {
struct ReadyConfig {
  const char *name, *text;
};
inline constexpr ReadyConfig kReadyConfigs[] = {
@entries@};
}
]])
target_include_directories(mnisttrain_experiments PRIVATE ${PROJECT_BINARY_DIR})
