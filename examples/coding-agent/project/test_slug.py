import unittest

from slug import slug


class SlugTest(unittest.TestCase):
    def test_words_are_joined_by_hyphens(self) -> None:
        self.assertEqual(slug("Hello, World!"), "hello-world")
