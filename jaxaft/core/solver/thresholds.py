"""The numbers that steer Newton's method. A gain is per unit of the rows' mean weight.

tests/reference/thresholds/ has a data set under each name, which is fitted wrongly without it.
"""

# Most fits take under 20 steps, but a ridge to a boundary can take over 200.
MAX_ITERATIONS = 300
# A step that lowers the likelihood is tried again at this share of its length.
BACKTRACK = 0.25
# A fit has converged when what is left to gain is under this many times √eps.
GAIN_TOLERANCE = 10

# Where the likelihood is nearly linear, a full step lands absurdly far away. So a step changes no z
# by more than the first of these, plus the second times the largest z that θ can give.
LONGEST_MOVE = 10
MOVE_PER_EXTENT = 4
# A step lowers log(1/σ) by this at most, since 1/σ is very slow to come back from near 0.
LARGEST_LOG_FALL = 3

# The extras, a scale model and any shapes, are frozen until the other parameters have less than
# this to gain. From a poor location they would head for a lower maximum.
SETTLED = 1e-4
# They are freed after so many steps anyway, since the others may never settle without them.
LONGEST_FREEZE = 60
# An extra then moves by at most this, or half of its size, since its quadratic is a poor guide.
EXTRA_TRUST = 1
# A point is a saddle if the step meets less than this share of the curvature that it was made for.
PEAK_SHARE = 0.5
# A tail is held short of overflow, and is flat there. No fit converges past this share of it.
OVERFLOW_SHARE = 1e-3

# A direction that has become flat may have far to go on a slight slope. It is followed down to a
# squared slope of eps to this power times the one at which a column counts as aliased.
FLAT_NOISE_POWER = 0.5
# After this share of the steps, such a slope is only the data's rounding, and is left alone.
SPENT_SHARE = 0.9

# The fit is exact, and the likelihood unbounded, when 1/σ is this share of the size at which its
# pivot would meet the floor.
EXACT_FIT = 0.15
# The way there can be so narrow that the steps run out. Then 1/σ to this power is enough.
STALLED_POWER = 2
# Rounding can hide the way too. Scaling θ up then gains more than the first of these, beyond the
# second times the √(decrement × total weight) that an unfinished climb accounts for.
UNEXPLAINED_GAIN = 0.1
EXPLAINED_GAIN = 10

# A climb that gains less than the second of these in so many steps is on a ridge to a boundary, and
# its value is the supremum. Under delayed entry, σ can go to ∞ that way.
RIDGE_STEPS = 100
RIDGE_GAIN = 3e-4
