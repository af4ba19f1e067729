"""The experiments of Tran and Wagner (2001), on any corpus."""
