"""Finding evidence of crypto-mining on a node. The command lines that it reads are never exported."""
