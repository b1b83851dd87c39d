"""A trained model as users meet it: ids, the list contract, explanations and the model file."""
