# The programs that are run as jobs know nothing of the library.

$(BUILD)/tests/resume/%: private PROGRAM_LIBRARY :=
$(BUILD)/tests/resume/%: private PROGRAM_FLAGS := -lm
$(BUILD)/tests/resume/killed/openmp: private PROGRAM_FLAGS += -fopenmp
