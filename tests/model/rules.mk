$(BUILD)/tests/model/openmp_program: private PROGRAM_FLAGS := -fopenmp
