"""The experiment of Nautsch, Saeidi, Rathgeb and Busch (Interspeech 2015): cohorts in 55 conditions."""
