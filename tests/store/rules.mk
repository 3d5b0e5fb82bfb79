$(BUILD)/tests/store/resident_at_fixed_address: private PROGRAM_FLAGS := -no-pie
