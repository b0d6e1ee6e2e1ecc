FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/evalhub \
    && /opt/evalhub/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.13-slim
COPY --from=build /opt/evalhub /opt/evalhub
RUN useradd --uid 10001 --create-home evalhub && install -d -o evalhub -m 700 /data
ENV PATH=/opt/evalhub/bin:$PATH PYTHONUNBUFFERED=1 EVALHUB_DATA_DIR=/data EVALHUB_HOST=0.0.0.0
USER evalhub
WORKDIR /home/evalhub
EXPOSE 8000
ENTRYPOINT ["evalhub"]
CMD ["serve"]
