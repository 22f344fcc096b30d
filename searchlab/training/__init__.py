"""One trainer; and the data, loss and metric of each kind of model."""
