# Usage: price.sh PRICE PERCENT
discount=$(($1 * $2 / 100))
echo $(($1 + discount))
