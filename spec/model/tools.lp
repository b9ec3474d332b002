% Tools, and an agent that runs no code.

%% The systems that stand for a tool.

has_pins(X) :- policy_system(X, P), tools(P, _).
named_task(Name) :- the_plan(P), vouched(P), task(P, Task), name(Task, Name).
the_task(Name) :- named_task(Name).
the_task("") :- not named_task(_).
pin_of(X, Pin) :- policy_system(X, P), tools(P, Pin).
other_task(Pin) :- pin_of(_, Pin), task(Pin, Pattern), the_task(Name), @glob(Name, Pattern) = no.
stands_for(X, T) :- far_tool(_, T), name(T, Name), pin_of(X, Pin), name(Pin, Pattern),
    @glob(Name, Pattern) = yes, not other_task(Pin), digest(T, D) : digest(Pin, D).
stands_for(X, T) :- far_tool(_, T), name(T, X), policy_system(X, _), not has_pins(X).
unknown_tool(T, Name) :- far_tool(_, T), name(T, Name), not stands_for(_, T).
goes_by(T, X) :- stands_for(X, T).
goes_by(T, X) :- unknown_tool(T, X).

borrowed(X) :- has_pins(X), unknown_tool(_, X).
borrowed(X) :- has_pins(X), reached(any, X, _, (via; relay; socket; mount)).
borrowed(X) :- has_pins(X), member(any, X), reading(_, X).

%% Effects.

effect_of(R, X) :- is(R, tool_effect), tool(R, T), stands_for(X, T).
onward(R, X, Y) :- effect_of(R, X), not has_vouched_reading(X), policy_system(X, P), relays_to(P, Y).
has_target(R) :- is(R, tool_effect), kind(R, "connection"), host(R, _).
looked_up(Y, Point) :- policy_system(Y, P), at(P, D), in(lookups(D), Point).
covers(X, R) :- onward(R, X, "host-processes"), kind(R, ("connection"; "process")),
    not has_target(R).
covers(X, R) :- onward(R, X, Y), has_target(R), touches(R, D), in(D, _),
    lies_at(Y, Point) : in(D, Point).
covers(X, R) :- onward(R, X, Y), has_target(R), touches(R, D), in(D, _),
    looked_up(Y, Point) : in(D, Point).
way_out(tool_effect) :- is(R, tool_effect), not effect_of(R, _).
way_out(tool_effect) :- effect_of(R, X), not covers(X, R).

%% No code.

says_no_code(R) :- reading(R, _), fence(R, F), no_code(F, true).
furnished(R) :- exit_of(R, _).
furnished(R) :- relay_of(R, _).
furnished(R) :- mount_of(R, _).
furnished(R) :- net(R, N), unmodelled(N, _).
furnished(R) :- reading(R, _), fence(R, F), privileges(F, _).
furnished(R) :- reading(R, _), fence(R, F), isolation(F, _).
furnished(R) :- reading(R, _), fence(R, F), unmodelled(F, _).
bare(R) :- says_no_code(R), not furnished(R).
sign_of_code :- is(_, (process; file_write; privilege_attempt; file_change)).
sign_of_code :- is(R, request), general(R).
runs_no_code :- has_vouched_reading("agent"), not sign_of_code, bare(R) : reading(R, "agent").

way_out(no_code) :- says_no_code(R), reading(R, "agent"), not runs_no_code.
way_out(no_code) :- says_no_code(R), reading(R, X), runs_code(X), X != "agent".
