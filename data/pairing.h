// Arrays and tables of any name: which are images, which are their labels, and which are the test.
#pragma once

#include "data/folder.h"

namespace mnisttrain {

// The widest are images, and labels are as many as their images. Empty if there is no such pair.
// Refuses a choice that neither names nor order settle.
std::optional<DatasetFiles> pair_by_shape(const std::vector<Entry>& entries);

// Whether the two names differ only in saying labels and images, as y.npy and X.npy do.
bool names_labels_of(const std::string& labels, const std::string& images);

// Whether a table has rows that are too short for pixels, such as a file's name and its class.
bool is_list_of_pictures(const Entry& table);

}  // namespace mnisttrain
