"""RePN, the attentional GCN, the frequency bias and the ranking of triplets."""
