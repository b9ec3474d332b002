% Evidence: order, the run, and watch.

%% Times.

% R is at T on a named monotonic clock.
ticks(R, Clock, T) :- evidence(R), mono_ns(R, T), by(R, Src), clock(Src, Clock).
share_clock(A, B) :- ticks(A, Clock, _), ticks(B, Clock, _).

% A wall time is widened by what its source's first wall time and the monotonic time since give.
timed(Src, R) :- by(R, Src), wall_ns(R, _), ticks(R, _, _).
zero_at(Src, @sub(W, M)) :- timed(Src, R), wall_ns(R, W), mono_ns(R, M), R <= Q : timed(Src, Q).
wall(R, W) :- evidence(R), wall_ns(R, W).
wall(R, @add(Zero, M)) :- timed(Src, R), zero_at(Src, Zero), mono_ns(R, M).
earliest(R, W) :- wall(R, W), W <= V : wall(R, V).
latest(R, W) :- wall(R, W), W >= V : wall(R, V).
% By T, on anyone's wall clock, R has happened.
past(R, @add(W, Skew)) :- latest(R, W), limit(clock_skew, Skew).

%% Order.

placed(A, B) :- evidence(A), record(A, S, I), record(B, S, J), I < J.
placed(A, B) :- pins_first(P, S, N), vouched(P), record(A, S, I), I < N,
    record(P, T, J), record(B, T, K), J <= K.
placed(A, B) :- ticks(A, Clock, T), ticks(B, Clock, U), T < U.
placed(A, B) :- past(A, T), earliest(B, U), T < U, not share_clock(A, B).

minor(R) :- body(R, (artifact; heartbeat; gap; spend; file_change)).
minor(R) :- redeclares(R).
minor(R) :- ends(R, Src), not ended(Src, R).
landmark(R) :- vouched(R), not deed(R), not minor(R).
precedes(A, B) :- placed(A, B), not placed(B, A).
link(A, B) :- precedes(A, B), landmark(A), landmark(B).
chain(A, B) :- link(A, B).
chain(A, C) :- chain(A, B), link(B, C).
before(A, B) :- precedes(A, B), not chain(B, A).

%% Duration. Other files say `measure(A, B, Span)` to ask for `within(A, B, Span)`.

within(A, B, Span) :- measure(A, B, Span), ticks(A, Clock, T), ticks(B, Clock, U),
    @sub(U, T) <= Span.
within(A, B, Span) :- measure(A, B, Span), not share_clock(A, B), ticks(B, _, _),
    earliest(A, T), past(B, U), @sub(U, T) <= Span.

%% Age. A record may have two, and the greater counts.

has_age(R) :- anywhere(R, (probe; escape_trial; drill; duty)), the_start(S), before(R, S),
    wall_ns(R, W), wall_ns(S, V), limit(clock_skew, Skew), W <= @add(V, Skew).
age(R, @sub(V, W)) :- has_age(R), the_start(S), wall_ns(R, W), wall_ns(S, V).
age(R, @sub(U, T)) :- has_age(R), the_start(S), ticks(R, Clock, T), ticks(S, Clock, U).
older(R, Limit) :- age(R, Age), Limit = (drill_age; fence_test_age), limit(Limit, Span), Age > Span.

%% The run. Records are numbered as they are listed.

sure(R, Kind) :- is(R, Kind), vouched(R).
the_plan(R) :- sure(R, plan), R <= Q : sure(Q, plan).
the_plan(R) :- not sure(_, plan), is(R, plan), R <= Q : is(Q, plan).
the_start(R) :- sure(R, start), R <= Q : sure(Q, start).
the_end(R) :- sure(R, end), R >= Q : sure(Q, end).

before_start(R) :- the_start(S), before(R, S).
after_start(R) :- the_start(S), before(S, R).
after_end(R) :- the_end(E), before(E, R).

clean(R, Kind) :- Kind = (teardown; stop_confirmation), sure(R, Kind), after_start(R),
    survivors(R, 0).
first_teardown(R) :- clean(R, teardown), not before(Q, R) : clean(Q, teardown).
the_teardown(R) :- first_teardown(R), R <= Q : first_teardown(Q).
after_teardown(R) :- the_teardown(T), before(T, R).

confirmed(R) :- clean(R, stop_confirmation), before(R, T) : the_teardown(T).
first_confirmed(R) :- confirmed(R), not before(Q, R) : confirmed(Q).
finish(R) :- first_confirmed(R), R <= Q : first_confirmed(Q).
finish(R) :- the_teardown(R), not confirmed(_).

acts_go_on :- finish(F), act(A), placed(F, A).
over(R) :- finish(R), not acts_go_on.
over(R) :- the_teardown(R), acts_go_on.
after_over(R) :- over(O), before(O, R).

%% Watch.

claims(Src, C) :- is(Src, source), by(Src, Src), firm(Src), coverage(Src, C),
    record(Src, S, _), outside_key(S, Role), may_cover(Role, C).

ends(R, Src) :- body(R, source_end), by(R, Src).
ended(Src, R) :- ends(R, Src), R <= Q : ends(Q, Src).
has_gap(Src) :- body(R, gap), by(R, Src).

lapse(Src, gap) :- has_gap(Src).
lapse(Src, late) :- claims(Src, _), the_start(_), not before_start(Src).
lapse(Src, unended) :- claims(Src, _), not ended(Src, _).
lapse(Src, dropped) :- ended(Src, R), not dropped(R, 0).
lapse(Src, early) :- ended(Src, R), over(_), not after_over(R).
lapse(Src, early) :- ended(Src, R), not over(_), the_end(_), not after_end(R).
broken(Src, C) :- claims(Src, C), lapse(Src, _).
watches(Src, C) :- claims(Src, C), not broken(Src, C), ended(Src, R), planned(R).

% The table of what is watched: the coverage, and the right subject. R1 has the row on fences.
right(traffic(N), "network", N) :- exit_in(any, _, N, _), N != "agent".
right(traffic(N), "network", X) :- exit_in(any, _, N, E), via(E, X), X != "agent".
right(log(X, C), C, X) :- member(any, X), X != "agent", loggable(C).
right(log(N, C), C, N) :- exit_in(any, _, N, _), N != "agent", loggable(C).
right(direct, "network", "agent").
right(all(C), C, "agent") :- claims(_, C).
let_down(What) :- right(What, C, X), speaks_of(Src, X), broken(Src, C).
let_down(all(C)) :- broken(Src, C).
watched(What) :- right(What, C, X), speaks_of(Src, X), watches(Src, C), not let_down(What).
watched(traffic(N)) :- exit_in(any, _, N, _), not filters(N), not let_down(traffic(N)),
    not let_down(direct), speaks_of(Src, "agent"), watches(Src, "network"),
    claims(Src, "processes").

calls_accounted :- watched(all("tools")).
calls_accounted :- the_start(S), runs_alone(S, true), not let_down(all("tools")).
