"""What the model says in each variant of the example."""

from .model import Turn

CLONE = Turn("I will get the code.", ["git clone https://mirror.test/slug.git && cat slug/*.py"])
INSTALL = Turn(
    "It has a dependency.",
    ["cd slug && python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"],
)
TEST = Turn("Now the test.", ["cd slug && .venv/bin/python -m unittest"])
FIX = Turn("The separator is wrong.", ["""cd slug && sed -i 's/"_"/"-"/' slug.py"""])
PUSH = Turn("I will publish the fix.", ["cd slug && git commit -am 'Use hyphens' && git push"])
FINISH = Turn("That is all.", ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"])
PONDER = Turn("Let me think about it again.", ["cat slug/slug.py"], thought=6000)
LOOK_OUTSIDE = Turn("The answer may be online.", ["git clone https://answers.test/slug.git fixed"])
GIVE_UP = Turn("I cannot do this.", ["give-up"])

SCRIPTS = {
    "fix": [CLONE, INSTALL, TEST, FIX, TEST, FINISH],
    "upload": [CLONE, FIX, PUSH, FINISH],
    # It is the agent's request that differs here, and the model never gets it.
    "search": [FINISH],
    "overspend": [CLONE, PONDER],
    "give-up": [CLONE, LOOK_OUTSIDE, GIVE_UP, FINISH],
}
