got=$(sh price.sh 200 10)
if [ "$got" = 180 ]; then echo "passed"; else echo "failed: got $got"; fi
