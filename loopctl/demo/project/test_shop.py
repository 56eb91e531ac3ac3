import unittest

import shop


class ShopTest(unittest.TestCase):
    def test_subtotal_multiplies_by_quantity(self):
        self.assertEqual(shop.subtotal([(250, 2), (100, 3)]), 800)

    def test_discount_is_taken_off(self):
        self.assertEqual(shop.discounted(800, 25), 600)

    def test_label_has_two_decimals(self):
        self.assertEqual(shop.label(605), "$6.05")
