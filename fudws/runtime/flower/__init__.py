"""Every private name of Flower and Ray that fudws uses. They rest on the exact pins."""
