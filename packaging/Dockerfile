# tenon, its libraries and the C library: no shell, and nothing that is fetched.
#   scripts/package && docker build -f packaging/Dockerfile -t tenon:0.1.0 build/package/image
FROM scratch
COPY . /
ENV PATH=/opt/tenon/bin
USER 10001:10001
EXPOSE 7070 7080
ENTRYPOINT ["tenon"]
CMD ["--help"]
