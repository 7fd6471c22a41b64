add_library(mnisttrain_experiments bench.cpp isolate.cpp rows.cpp shapes.cpp sweep.cpp sweep_plan.cpp
            report/charts.cpp report/curves.cpp report/document.cpp report/products.cpp
            report/report.cpp report/results.cpp report/roofline.cpp report/svg.cpp             report/training.cpp)
target_link_libraries(mnisttrain_experiments PUBLIC mnisttrain_models)
