"""Finds what causes a cost by changing it: small changes to a program's annotations, judged by the compiler."""
