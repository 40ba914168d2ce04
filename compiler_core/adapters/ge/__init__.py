"""The dumps of Huawei's Graph Engine. Start with dumps.py."""
